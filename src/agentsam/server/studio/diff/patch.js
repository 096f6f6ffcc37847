// A unified diff that comes as text. Hunks are read by their counts, so content cannot pose as a header.
import { html, useMemo } from "../core/view.js";
import { Empty } from "../parts/basics.js";
import { Lines, visibly } from "./lines.js";
import { paired } from "./rows.js";

const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const KINDS = { "+": "added", "-": "removed" };

function parse(text) {
  const files = [];
  let [oldAt, oldLeft, newAt, newLeft] = [0, 0, 0, 0];
  for (const line of text.split("\n")) {
    if (oldLeft > 0 || newLeft > 0) {
      const row = { kind: KINDS[line[0]] ?? "same", text: line.slice(1) };
      if (row.kind !== "added") [row.old, oldLeft] = [oldAt++, oldLeft - 1];
      if (row.kind !== "removed") [row.new, newLeft] = [newAt++, newLeft - 1];
      files.at(-1).rows.push(row);
    } else if (HUNK.test(line)) {
      [oldAt, oldLeft, newAt, newLeft] = HUNK.exec(line).slice(1).map((value) => Number(value ?? 1));
      files.at(-1).rows.push({ kind: "hunk", text: line });
    } else if (line.startsWith("--- ")) {
      files.push({ path: line.slice(4), rows: [] });
    }
  }
  return files.map(({ path, rows }) => ({ path, rows: paired(rows) }));
}

export function Patch({ text }) {
  const files = useMemo(() => parse(text), [text]);
  const view = ({ path, rows }) => html`<div key=${path} class="file">
    <div class="file-name"><code class="grow">${visibly(path)}</code></div><${Lines} rows=${rows} isWhole />
  </div>`;
  return files.length ? html`<div class="stack">${files.map(view)}</div>` : html`<${Empty} title="No file differs." />`;
}
