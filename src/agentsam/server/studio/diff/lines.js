// Rows of code, in one column or two, with whatever is said about each beneath it.
import { html, useMemo, useState } from "../core/view.js";
import { count, number } from "../core/words.js";
import { Fold } from "../parts/basics.js";
import { useColours } from "./colours.js";
import { changedWords, folded, isChanged, sideBySide } from "./rows.js";

const LONGEST_LINE = 2000;
const CONTEXT_STEP = 20;
const CHANGE_STEP = 500;
const SIGNS = { added: "+", removed: "−" };
// Controls and direction marks could make code read otherwise than it runs. A lone surrogate is a byte that is not UTF-8.
const INVISIBLE = /([\x00-\x08\x0a-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\udc80-\udcff])/u;

function nameOf(mark) {
  const digits = mark.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
  return mark === "\r" ? "CR" : digits.startsWith("DC") ? `0x${digits.slice(2)}` : `U+${digits}`;
}

export const visibly = (text) =>
  text.split(INVISIBLE).map((part, index) => (index % 2 ? html`<span class="invisible">${nameOf(part)}</span>` : part));

function painted(text, ranges) {
  const cuts = [...new Set([0, text.length, ...ranges.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(0, -1).map((at, index) => {
    const piece = visibly(text.slice(at, cuts[index + 1]));
    const names = ranges.filter(([start, end]) => start <= at && at < end).map((range) => range[2]);
    return names.length ? html`<span class=${names.join(" ")}>${piece}</span>` : piece;
  });
}

function drawn(row, colours = []) {
  const { text } = row;
  const ending = row.isUnended && isChanged(row) && html`<span class="invisible">no line feed</span>`;
  if (text.length <= LONGEST_LINE) return html`<div class="text">${painted(text, [...colours, ...changedWords(row)])}${ending}</div>`;
  const summary = html`<span>${visibly(text.slice(0, 200))}… (a long line)</span>`;
  return html`<div class="text"><${Fold} summary=${summary}>${() => visibly(text.slice(200))}<//></div>`;
}

// Otherwise each key that is typed in a comment would paint every row again.
const Code = ({ row, colours }) => useMemo(() => drawn(row, colours), [row, colours]);

function Gap({ hidden, isFirst, isLast, onOpen }) {
  const changed = hidden.filter(isChanged).length;
  const step = changed ? CHANGE_STEP : CONTEXT_STEP;
  const opener = (words, rows) => html`<button type="button" class="plain" onClick=${() => onOpen(rows)}>${words}</button>`;
  const isLong = hidden.length > step;
  return html`<div class="gap">
    ${isLong && (!isFirst || isLast) && opener(`↓ ${step} more`, hidden.slice(0, step))}
    ${isLong && !isLast && opener(`↑ ${step} more`, hidden.slice(-step))}
    ${opener(`Show ${count(hidden.length, "line")}`, hidden)}
    ${changed > 0 && html`<strong>${number(changed)} of them changed</strong>`}
  </div>`;
}

/** Tab stops at one line number of a file, and the arrows move among the others. */
function moveAmongNumbers(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !event.target.matches(".number")) return;
  const numbers = [...event.currentTarget.querySelectorAll("button.number")];
  numbers[numbers.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

/** `remarks` maps a row to what stands beneath it. `onLine` gets the row whose number is clicked. */
export function Lines({ rows, coloursOf = () => undefined, remarks = new Map(), isWhole, isSplit, onLine }) {
  const [opened, setOpened] = useState([]);
  const parts = isWhole ? rows : folded(rows, remarks, opened);
  const first = parts.find((part) => !part.hidden);

  function lineNumber(row, side) {
    const isOwn = (side === "old") === (row.kind === "removed");
    if (!onLine || !isOwn) return html`<span class="number">${row[side]}</span>`;
    const label = `Comment on ${side === "old" ? "removed " : ""}line ${row[side]}`;
    return html`<button type="button" class="number" aria-label=${label} tabindex=${row === first ? 0 : -1} onClick=${() => onLine(row)}>${row[side]}</button>`;
  }
  function line(row, sides) {
    if (!row) return html`<div class="row absent" />`;
    return html`<div class="row ${row.kind}" data-line=${sides.includes("new") ? row.new : undefined}>
      ${sides.map((side) => lineNumber(row, side))}<span class="sign">${SIGNS[row.kind]}</span><${Code} row=${row} colours=${coloursOf(row)} />
    </div>`;
  }
  function view(part, index, all) {
    if (part.hidden) {
      return html`<${Gap} hidden=${part.hidden} isFirst=${index === 0} isLast=${index === all.length - 1} onOpen=${(more) => setOpened([...opened, ...more])} />`;
    }
    if (!isSplit) return [line(part, ["old", "new"]), remarks.get(part)];
    const { left, right } = part;
    return [html`<div class="pair">${line(left, ["old"])}${line(right, ["new"])}</div>`, remarks.get(left), left !== right && remarks.get(right)];
  }
  // Rows that are off screen are not laid out, and take about this much room until they are.
  const room = { "--rows": parts.length };
  return html`<div class="lines" style=${room} onKeyDown=${moveAmongNumbers}>${(isSplit ? sideBySide(parts) : parts).flatMap(view).flat()}</div>`;
}

export function Excerpt({ path, text, from }) {
  const colours = useColours(path, text);
  const rows = text.split(/\r?\n/).map((each, index) => ({ kind: "same", text: each, new: from + index }));
  return html`<div class="excerpt"><${Lines} rows=${rows} coloursOf=${(row) => colours[row.new - from]} isWhole /></div>`;
}
