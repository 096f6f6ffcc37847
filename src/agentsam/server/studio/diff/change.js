// A whole change, a few files at a time, with the tree, the filter and the keys to move through it.
import { useKept, useKeys } from "../core/hooks.js";
import { html, useEffect, useRef, useState } from "../core/view.js";
import { count, number } from "../core/words.js";
import { Button, Empty } from "../parts/basics.js";
import { FileDiff, Tally, useTexts } from "./file.js";
import { FileTree } from "./tree.js";

const PAGE = 8;
const TREE_FROM = 4;
const KEYS = { "j k": "file", "n p": "remark", v: "viewed", s: "split", t: "tree", f: "filter" };

/** A file that changes again is no longer the one that was viewed. */
const stampOf = (file) => `${file.path} ${file.before?.blob.slice(0, 12)} ${file.after?.blob.slice(0, 12)}`;
const sum = (files, name) => files.reduce((total, file) => total + file[name], 0);

/** `wanted` is `{path, key}`: a new one brings that file, or that remark in it, into view. */
export function Change({ runId, trees, files, remarks, wanted, onWant, onLine }) {
  const [filter, setFilter] = useState("");
  const [isSplit, setSplit] = useKept("split", false);
  const [hasTree, setTree] = useState(files.length >= TREE_FROM);
  const [viewed, setViewed] = useKept(`viewed.${runId}`, []);
  const area = useRef();
  const byPath = Map.groupBy(remarks, (remark) => remark.path);
  const remarksOf = (file) => [...new Set([file.path, file.oldPath])].flatMap((path) => byPath.get(path) ?? []);
  const pressing = new Set(files.filter((file) => remarksOf(file).some((remark) => remark.isPressing && !remark.isDraft)));
  const matches = (file) => `${file.path}\n${file.oldPath}`.toLowerCase().includes(filter.trim().toLowerCase());
  const isWanted = (file) => [file.path, file.oldPath].includes(wanted?.path);
  const listed = files.filter((file) => pressing.has(file) || matches(file)).toSorted((a, b) => pressing.has(b) - pressing.has(a));
  const at = Math.max(0, listed.findIndex(isWanted));
  const first = at - (at % PAGE);
  const page = listed.slice(first, first + PAGE);
  const texts = useTexts(trees, page);
  const stamps = new Set(viewed);
  const isViewed = (file) => stamps.has(stampOf(file));
  const toggle = (file) => setViewed(isViewed(file) ? viewed.filter((each) => each !== stampOf(file)) : [...viewed, stampOf(file)]);
  const pick = (file) => file && onWant({ path: file.path });

  const reached = useRef(wanted);
  useEffect(() => {
    if (wanted === reached.current) return;
    const file = files.find(isWanted);
    if (file && !listed.includes(file)) return setFilter("");
    if (file && wanted.key && isViewed(file) && !pressing.has(file)) return toggle(file);
    if (!texts.data) return;
    reached.current = wanted;
    const remark = [...area.current.querySelectorAll("[data-remark]")].find((each) => each.dataset.remark === wanted.key);
    (remark ?? area.current.querySelector(".file.current"))?.scrollIntoView({ block: remark ? "center" : "start" });
  });

  function toRemark(step) {
    const ordered = listed.flatMap((file) => remarksOf(file).toSorted((a, b) => (a.line ?? 0) - (b.line ?? 0)));
    const now = ordered.findIndex((remark) => remark.key === wanted?.key);
    if (ordered.length) onWant({ ...ordered.at(now < 0 ? Math.min(step, 0) : (now + step) % ordered.length) });
  }
  useKeys({
    j: () => pick(listed[at + 1]),
    k: () => pick(listed[at - 1]),
    n: () => toRemark(1),
    p: () => toRemark(-1),
    v: () => listed[at] && toggle(listed[at]),
    s: () => setSplit(!isSplit),
    t: () => setTree(!hasTree),
    f: () => area.current.querySelector("input[type=search]").focus(),
  });

  function markOf(file) {
    if (pressing.has(file)) return { tone: "needs", label: "Needs your eye" };
    return isViewed(file) ? { tone: "good", label: "Viewed" } : { tone: "idle" };
  }
  const changed = files.filter((file) => file.status !== "unchanged");
  const view = (file) => html`<${FileDiff} key=${file.path} file=${file} texts=${texts} remarks=${remarksOf(file)} isSplit=${isSplit}
    isCurrent=${wanted && file === listed[at]} isViewed=${isViewed(file)} onViewed=${() => toggle(file)} onLine=${(row) => onLine(file, row)} />`;
  return html`<div ref=${area}>
    <div class="toolbar">
      <span class="quiet">${count(changed.length, "file")}, ${number(changed.filter(isViewed).length)} viewed</span>
      <${Tally} added=${sum(files, "added")} removed=${sum(files, "removed")} />
      <input type="search" class="grow" aria-label="Filter the files" placeholder="Filter the files" value=${filter} onInput=${(e) => setFilter(e.target.value)} />
      <${Button} aria-pressed=${hasTree} onClick=${() => setTree(!hasTree)}>Tree<//>
      <${Button} aria-pressed=${isSplit} onClick=${() => setSplit(!isSplit)}>Split<//>
    </div>
    <div class="change ${hasTree ? "with-tree" : ""}">
      ${hasTree && html`<${FileTree} files=${listed} current=${listed[at]} markOf=${markOf} onPick=${pick} />`}
      <div class="stack">
        ${page.length ? page.map(view) : html`<${Empty} title="No file matches." />`}
        ${listed.length > PAGE &&
        html`<div class="pager">
          <${Button} disabled=${!first} onClick=${() => pick(listed[first - PAGE])}>Earlier files<//>
          <span class="quiet">${first + 1}–${first + page.length} of ${number(listed.length)}</span>
          <${Button} disabled=${first + PAGE >= listed.length} onClick=${() => pick(listed[first + PAGE])}>Next files<//>
        </div>`}
        <p class="about keys">
          <span>Click a line number to comment.</span>
          ${Object.entries(KEYS).map(([keys, what]) => html`<span><kbd>${keys}</kbd> ${what}</span>`)}
        </p>
      </div>
    </div>
  </div>`;
}
