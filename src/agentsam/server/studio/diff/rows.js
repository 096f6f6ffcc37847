// Two texts as rows, `{kind, text, old, new}`, and which of the rows are drawn.
import { diffArrays } from "../vendor/diff/diff/array.js";

const CONTEXT = 3;
const MOST_ROWS = 400;
const PATIENCE_MS = 1000;
const LONGEST_WORDED = 500;
const WORD = /[\p{L}\p{N}_]+|\s+|./gsu;

/** Each keeps its line feed, so a file that loses its last one differs. */
const linesOf = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
const kindOf = (part) => (part.added ? "added" : part.removed ? "removed" : "same");
export const isChanged = (row) => row.kind === "added" || row.kind === "removed";

export function rowsOf(before, after) {
  const [old, now] = [before, after].map(linesOf);
  const parts = diffArrays(old, now, { timeout: PATIENCE_MS }) ?? [{ removed: true, value: old }, { added: true, value: now }];
  const rows = [];
  let [oldAt, newAt] = [0, 0];
  for (const part of parts) {
    const kind = kindOf(part);
    for (const line of part.value) {
      const numbers = { old: part.added ? undefined : ++oldAt, new: part.removed ? undefined : ++newAt };
      rows.push({ kind, text: line.replace(/\n$/, ""), isUnended: !line.endsWith("\n"), ...numbers });
    }
  }
  return paired(rows);
}

/** Gives each removed row the added one that took its place as its `partner`, and the reverse. */
export function paired(rows) {
  let removed = [];
  rows.forEach((row, index) => {
    if (row.kind !== "added" && rows[index - 1]?.kind !== "removed") removed = [];
    if (row.kind === "removed") removed.push(row);
    if (row.kind === "added" && removed.length) (row.partner = removed.shift()).partner = row;
  });
  return rows;
}

/** `[start, end, "word"]` for what sets a row apart from its partner, unless that is most of it. */
export function changedWords(row) {
  if (!row.partner || row.text.length + row.partner.text.length > 2 * LONGEST_WORDED) return [];
  const pair = row.kind === "removed" ? [row, row.partner] : [row.partner, row];
  const ranges = [];
  let [at, kept] = [0, 0];
  for (const part of diffArrays(...pair.map(({ text }) => text.match(WORD) ?? []))) {
    const text = part.value.join("");
    if (kindOf(part) === row.kind) ranges.push([at, (at += text.length), "word"]);
    if (kindOf(part) === "same") [at, kept] = [at + text.length, kept + text.trim().length];
  }
  return 3 * kept >= Math.max(...pair.map(({ text }) => text.trim().length)) ? ranges : [];
}

/** The rows near a change or in `pinned`, and those in `opened`. Each stretch between is `{hidden}`. */
export function folded(rows, pinned, opened) {
  const shown = new Set(opened);
  const show = (index) => rows.slice(Math.max(0, index - CONTEXT), index + CONTEXT + 1).forEach((row) => shown.add(row));
  let room = MOST_ROWS;
  rows.forEach((row, index) => (pinned.has(row) || (isChanged(row) && room-- > 0)) && show(index));
  const parts = [];
  for (const row of rows) {
    if (shown.has(row)) parts.push(row);
    else if (parts.at(-1)?.hidden) parts.at(-1).hidden.push(row);
    else parts.push({ hidden: [row] });
  }
  return parts.map((part) => (part.hidden?.length === 1 ? part.hidden[0] : part));
}

/** For the split view: each row becomes `{left, right}`, with partners on one line. */
export function sideBySide(parts) {
  const shown = new Set(parts);
  return parts.flatMap((part) => {
    const partner = shown.has(part.partner) ? part.partner : undefined;
    if (part.hidden) return [part];
    if (part.kind === "same") return [{ left: part, right: part }];
    if (part.kind === "removed") return [{ left: part, right: partner }];
    return partner ? [] : [{ right: part }];
  });
}
