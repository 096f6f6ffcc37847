// Comments on lines, `{path, line, isRemoved, code, text}`. They travel in the decision's note,
// which is what the agent reads and the receipt keeps, and are read back from there.
import { useKept } from "../core/hooks.js";
import { html, useLayoutEffect, useRef } from "../core/view.js";
import { visibly } from "../diff/lines.js";
import { Button, Field } from "../parts/basics.js";

const QUOTED_CHARACTERS = 300;
const HEADING = /^At (.+):(\d+)( \(a removed line\))?:\n> ?(.*)\n/gm;

// Nothing in a quotation may end its line, or the code's author could write in the person's name.
const oneLine = (text) => text.replace(/[\x00-\x08\x0a-\x1f\x85\u2028\u2029]/g, " ").toWellFormed();
const quote = (row) => oneLine(row.text.slice(0, QUOTED_CHARACTERS)).trim();
const keyOf = ({ path, line, isRemoved, code }) => JSON.stringify([path, line, isRemoved, code]);
export const isWritten = (comment) => comment.text.trim() !== "";

export function noteWith(note, comments) {
  const told = ({ path, line, isRemoved, code, text }) =>
    `At ${oneLine(path)}:${line}${isRemoved ? " (a removed line)" : ""}:\n> ${code}\n${text.trim()}`;
  return [note.trim(), ...comments.filter(isWritten).map(told)].filter(Boolean).join("\n\n");
}

export function commentsIn(note) {
  return [...note.matchAll(HEADING)].map((found, index, all) => {
    const [heading, path, line, removed, code] = found;
    const text = note.slice(found.index + heading.length, all[index + 1]?.index).trim();
    return { path, line: Number(line), isRemoved: Boolean(removed), code, text };
  });
}

/** The nearest row that has its code, or else the nearest of what is there now. */
function rowOf({ line, isRemoved, code }, rows) {
  const sideOf = (row) => (row.kind === "removed") === isRemoved;
  const distance = (row) => Math.abs((row.kind === "removed" ? row.old : row.new) - line) + (sideOf(row) ? 0 : 0.5);
  const nearest = (some) => some.toSorted((a, b) => distance(a) - distance(b))[0];
  const added = rows.filter((row) => row.kind === "added");
  return nearest(rows.filter((row) => quote(row) === code)) ?? nearest(added.length ? added : rows);
}

const Quoted = ({ comment, row }) =>
  (!row || quote(row) !== comment.code) && html`<p class="about">The line was <code>${visibly(comment.code)}</code></p>`;

function Draft({ comment, row, onText, onRemove }) {
  const box = useRef();
  useLayoutEffect(() => void (comment.text || box.current.querySelector("textarea").focus()), []);
  return html`<div ref=${box} class="comment" data-remark=${keyOf(comment)}>
    <${Quoted} comment=${comment} row=${row} />
    <${Field} as="textarea" rows="2" label="Your comment on ${comment.isRemoved ? "removed " : ""}line ${comment.line}" value=${comment.text}
      onInput=${(e) => onText(e.target.value)} onKeyDown=${(e) => e.key === "Escape" && (isWritten(comment) ? e.target.blur() : onRemove())} />
    <p class="about"><span class="grow">It is sent with your decision.</span><${Button} class="plain" onClick=${onRemove}>Remove<//></p>
  </div>`;
}

/** The comments that have not been sent, which this browser keeps. */
export function useDrafts(runId) {
  const [comments, keep] = useKept(`comments.${runId}`, []);
  function begin(file, row) {
    const isRemoved = row.kind === "removed";
    const comment = { path: file.path, line: isRemoved ? row.old : row.new, isRemoved, code: quote(row), text: "" };
    if (!comments.some((each) => keyOf(each) === keyOf(comment))) keep([...comments.filter(isWritten), comment]);
  }
  function remarkOf(comment) {
    const onText = (text) => keep(comments.map((each) => (each === comment ? { ...each, text } : each)));
    const onRemove = () => keep(comments.filter((each) => each !== comment));
    const key = keyOf(comment);
    const view = (row) => html`<${Draft} key=${key} comment=${comment} row=${row} onText=${onText} onRemove=${onRemove} />`;
    return { ...comment, key, view, onRemove, isDraft: true, isPressing: true, rowIn: (rows) => rowOf(comment, rows) };
  }
  return { remarks: comments.map(remarkOf), begin, clear: () => keep([]) };
}

/** Those of a decision that has been made. */
export function sentRemarks({ note, by, at }) {
  return commentsIn(note ?? "").map((comment) => {
    const key = `${at} ${keyOf(comment)}`;
    const view = (row) => html`<div key=${key} class="comment" data-remark=${key}>
      <p class="about"><strong>${by ?? "A person"} commented</strong></p>
      <${Quoted} comment=${comment} row=${row} /><p class="prose">${comment.text}</p>
    </div>`;
    return { ...comment, key, view, rowIn: (rows) => rowOf(comment, rows) };
  });
}
