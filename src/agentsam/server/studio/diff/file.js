// One file of a change. A remark is `{path, rowIn(rows), view(row), isPressing}`.
import { query } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { html, useMemo } from "../core/view.js";
import { number } from "../core/words.js";
import { Loaded } from "../parts/basics.js";
import { useColours } from "./colours.js";
import { Lines, visibly } from "./lines.js";
import { rowsOf } from "./rows.js";

const MODES = { 100755: "executable", 120000: "a link", 100644: "a plain file" };

export const Tally = ({ added, removed }) => html`<span class="tally"><ins>+${number(added)}</ins> <del>−${number(removed)}</del></span>`;

/** The texts of these files of the change between `trees`, in one request. */
export function useTexts(trees, files) {
  const blob = [...new Set(files.flatMap((file) => [file.before?.blob, file.after?.blob]))];
  return useGet(files.length ? `diff/texts${query({ ...trees, blob })}` : null);
}

function Body({ file, before, after, remarks, isSplit, onLine }) {
  const isText = before !== null && after !== null;
  const rows = useMemo(() => (isText ? rowsOf(before, after) : []), [before, after]);
  const [old, now] = [useColours(file.oldPath, before), useColours(file.path, after)];
  const byRow = Map.groupBy(remarks, (remark) => remark.rowIn(rows));
  const views = new Map([...byRow].map(([row, here]) => [row, here.map((remark) => remark.view(row))]));
  const coloursOf = (row) => (row.new ? now[row.new - 1] : old[row.old - 1]);
  return html`${views.get(undefined)}
    ${isText
      ? html`<${Lines} rows=${rows} coloursOf=${coloursOf} remarks=${views} isSplit=${isSplit && file.before && file.after} onLine=${onLine} />`
      : html`<p class="gap">It is binary or over 5 MiB, so it is not shown. <code>agentsam run diff</code> prints it.</p>`}`;
}

function tagsOf({ status, before, after }) {
  const isNewMode = after && after.mode !== (before?.mode ?? "100644");
  return [status !== "modified" && status, isNewMode && `now ${MODES[after.mode] ?? after.mode}`].filter(Boolean);
}

/** One that is viewed is closed, unless a remark in it is pressing. */
export function FileDiff({ file, texts, remarks = [], isViewed, onViewed, isCurrent, ...rest }) {
  const isOpen = !isViewed || remarks.some((remark) => remark.isPressing);
  const body = (found) => {
    const [before, after] = [file.before, file.after].map((side) => (side ? found[side.blob] : ""));
    return html`<${Body} file=${file} before=${before} after=${after} remarks=${remarks} ...${rest} />`;
  };
  return html`<div class="file ${isCurrent ? "current" : ""}" data-path=${file.path}>
    <div class="file-name">
      <code class="grow">${file.status === "renamed" && html`${visibly(file.oldPath)} → `}${visibly(file.path)}</code>
      ${tagsOf(file).map((tag) => html`<span class="tag">${tag}</span>`)}
      ${file.status !== "unchanged" && html`<${Tally} ...${file} />`}
      ${onViewed && html`<label class="tick"><input type="checkbox" checked=${isViewed} onChange=${onViewed} />Viewed</label>`}
    </div>
    ${isOpen && html`<${Loaded} from=${texts}>${body}<//>`}
  </div>`;
}
