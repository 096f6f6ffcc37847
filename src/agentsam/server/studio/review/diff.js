import { html, useMemo } from "../core/view.js";
import { Empty, Fold, Mark, useSome } from "../parts/basics.js";
import { parsePatch } from "./patch.js";

const OPEN_FILES = 12;
const LONGEST_LINE = 2000;
const SIGNS = { added: "+", removed: "−" };
const TONES = { info: "idle", warning: "needs", error: "bad", critical: "bad" };
// Controls and direction marks could make code read otherwise than it runs.
const INVISIBLE = /([\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff])/;

function visibly(text) {
  const name = (mark) => (mark === "\r" ? "CR" : `U+${mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}`);
  return text.split(INVISIBLE).map((part, index) => (index % 2 ? html`<span class="invisible">${name(part)}</span>` : part));
}

function Code({ text }) {
  if (text.length <= LONGEST_LINE) return visibly(text);
  const summary = html`<span>${visibly(text.slice(0, 200))}… (a long line)</span>`;
  return html`<${Fold} summary=${summary}>${() => visibly(text.slice(200))}<//>`;
}

export function Finding({ finding: { severity, category, message, location }, withPlace }) {
  const place = withPlace && location?.path && `${location.path}${location.line ? `:${location.line}` : ""}`;
  return html`<div class="finding ${TONES[severity]}">
    <${Mark} tone=${TONES[severity]} />
    <div>
      <p class="prose">${message}</p>
      <p class="about"><span>${severity}</span><code>${category}</code>${place && html`<code>${place}</code>`}</p>
    </div>
  </div>`;
}

function Lines({ lines, findings = [], onLine }) {
  const [shown, more] = useSome(lines, 500);
  const at = Map.groupBy(findings, (finding) => finding.location.line);
  const drawn = new Set(shown.map((line) => line.new).filter(Boolean));
  const remark = (finding) => html`<${Finding} finding=${finding} withPlace=${!drawn.has(finding.location.line)} />`;
  const row = (line) => html`<div class="row ${line.kind}" data-line=${line.new}>
      <span class="number">${line.old}</span>
      <span class="number" onClick=${line.new && onLine && (() => onLine(line.new))}>${line.new}</span>
      <span class="sign">${SIGNS[line.kind]}</span>
      <div class="text"><${Code} text=${line.text} /></div>
    </div>
    ${line.new && at.get(line.new)?.map(remark)}`;
  return html`${findings.filter((finding) => !drawn.has(finding.location.line)).map(remark)}
    <div class="lines ${onLine ? "quotable" : ""}">${shown.map(row)}</div>
    ${more}`;
}

export function Excerpt({ text, from }) {
  const lines = text.split(/\r?\n/).map((each, index) => ({ kind: "same", text: each, new: from + index }));
  return html`<${Lines} lines=${lines} />`;
}

/** `only` narrows it to the paths for which it holds. `onLine` gets `path:line` when a number is clicked. */
export function Patch({ text, changes, only = () => true, findings = [], onLine }) {
  const files = useMemo(() => parsePatch(text, changes), [text]).filter((file) => only(file.path));
  const [shown, more] = useSome(files, 50);
  function view(file, index) {
    const own = findings.filter((finding) => finding.location?.path === file.path);
    const notes = [file.status !== "modified" && file.status, ...file.notes].filter(Boolean);
    const summary = html`<code class="grow">${visibly(file.path)}</code>
      ${notes.map((note) => html`<span class="tag">${note}</span>`)}
      <span class="tally"><ins>+${file.added}</ins> <del>−${file.removed}</del></span>`;
    const lines = () => html`<${Lines} lines=${file.lines} findings=${own} onLine=${onLine && ((line) => onLine(`${file.path}:${line}`))} />`;
    return html`<${Fold} key=${file.path} class="file" summary=${summary} open=${index < OPEN_FILES || own.length > 0}>${lines}<//>`;
  }
  if (!files.length) return html`<${Empty} title="No file differs." />`;
  return html`<div class="stack">${shown.map(view)}${more}</div>`;
}
