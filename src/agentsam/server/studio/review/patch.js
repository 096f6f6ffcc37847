// Reads a unified diff. It splits at line feeds alone, so a file's content cannot pose as a header.
const HUNK = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/;
const KINDS = { "+": "added", "-": "removed" };
const WORTH_SAYING = /^(old mode|new mode|new file mode 1(?!00644))/;

/** Each file is `{path, status, notes, lines, added, removed}`. Git lists `changes` in the same order. */
export function parsePatch(text, changes) {
  const files = [];
  let file, header, oldAt, newAt;
  let [oldLeft, newLeft] = [0, 0];
  const begin = (about) => files.push((file = { ...about, notes: [], lines: [], added: 0, removed: 0 }));
  for (const line of text.split("\n")) {
    let hunk;
    if (line.startsWith("\\ ")) {
      file.lines.push({ kind: "hunk", text: line.slice(2) });
    } else if (oldLeft > 0 || newLeft > 0) {
      const kind = KINDS[line[0]] ?? "same";
      const row = { kind, text: line.slice(1) };
      if (kind !== "added") [row.old, oldLeft] = [oldAt++, oldLeft - 1];
      if (kind !== "removed") [row.new, newLeft] = [newAt++, newLeft - 1];
      if (kind !== "same") file[kind] += 1;
      file.lines.push(row);
    } else if ((hunk = HUNK.exec(line))) {
      [oldAt, oldLeft, newAt, newLeft] = hunk.slice(1).map((value) => Number(value ?? 1));
      file.lines.push({ kind: "hunk", text: line });
    } else if (changes && line.startsWith("diff --git ")) {
      // A file that becomes a link comes as two parts under one header.
      if (line !== header) begin(changes[files.length]);
      header = line;
    } else if (!changes && line.startsWith("--- ")) {
      begin({ path: line.slice(4) });
    } else if (line === "GIT binary patch") {
      file.notes.push("Binary file");
    } else if (WORTH_SAYING.test(line)) {
      file.notes.push(line);
    }
  }
  return files;
}
