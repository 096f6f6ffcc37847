// A person's verdict. With an open approval it decides the run; otherwise it only enters the ledger.
import { path, post, query } from "../core/api.js";
import { useAction, useGet, useStudio } from "../core/hooks.js";
import { html, useRef, useState } from "../core/view.js";
import { bytes, count, shortHash } from "../core/words.js";
import { Until, decide } from "../parts/asks.js";
import { Button, Card, Field, Problem, When } from "../parts/basics.js";
import { Files } from "../parts/files.js";

const MOST_BYTES = 10 * 2 ** 20;
const VERDICTS = { pass: "Looks good", revise: "Needs changes", fail: "Something is wrong" };
const PREFERENCES = { "keep-this": "Keep this", "more-like-this": "More like this", "not-this-style": "Not this style" };
const DECIDED = { pass: "Approved.", revise: "Sent back for a revision.", fail: "Rejected." };

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** `wait` is the approval for `tree`, which is the tree on screen. `held` says why nothing may be sent. */
export function Decision({ work, wait, tree, held, note, setNote, onDecided }) {
  const { act, busy, error } = useAction();
  const [files, setFiles] = useState([]);
  const picker = useRef();
  const revisionsLeft = work.maxRevisions - (wait?.request.action.revision ?? 0);
  const said = note.trim() || null;

  async function record(what) {
    if (files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) {
      throw new Error(`The attachments are over ${bytes(MOST_BYTES)} in all.`);
    }
    await post(path`runs/${work.runId}/feedback`, { ...what, note: said, attachments: await Promise.all(files.map(encoded)) });
    setFiles([]);
  }

  async function judge(verdict) {
    if (wait && verdict === "revise" && !said) throw new Error("Say in the note what should change.");
    if (!wait || files.length) await record({ verdict });
    if (wait) await decide(wait, verdict === "pass" ? "approve" : "reject", { tree, note: said, ...(verdict === "fail" && { final: true }) });
    setNote("");
    onDecided();
  }

  function give(verdict) {
    if (wait && verdict === "fail" && !confirm("Reject this work for good? It will not be revised.")) return;
    act(() => judge(verdict), wait ? DECIDED[verdict] : "Recorded.");
  }

  const prefer = (preference) => act(() => record({ preference }).then(() => wait || setNote("")), "Recorded for this project.");
  const attach = (more) => setFiles([...files.filter((file) => !more.some(({ name }) => name === file.name)), ...more]);
  function pick(event) {
    attach([...event.target.files]);
    event.target.value = "";
  }
  const off = busy || Boolean(held);
  const hint = !wait
    ? "This goes to the feedback ledger and changes no run."
    : revisionsLeft > 0
      ? `Needs changes sends the note to the agent; ${count(revisionsLeft, "revision")} left.`
      : "No revision is left, so Needs changes ends the run.";
  return html`<${Card} title=${wait ? "Your decision" : "Your feedback"} class=${wait ? "calling" : ""}
    aside=${wait && html`<small>For tree <code>${shortHash(tree)}</code></small>`}>
    <div class="stack">
      ${wait && html`<p class="prose">${wait.request.summary}</p>`}
      ${wait?.expiresAt && html`<p class="about"><${Until} at=${wait.expiresAt} /></p>`}
      <${Field} as="textarea" label="Note" name="note" rows="3" value=${note} hint=${held || hint}
        onInput=${(e) => setNote(e.target.value)} onPaste=${(e) => attach([...e.clipboardData.files])} />
      <div class="line wrapping">
        <input ref=${picker} type="file" multiple hidden onChange=${pick} />
        <${Button} scope="approve" class="plain" onClick=${() => picker.current.click()}>Attach a file<//>
        ${files.map((file) => html`<button class="tag" aria-label="Remove ${file.name}"
          onClick=${() => setFiles(files.filter((each) => each !== file))}>${file.name} ×</button>`)}
      </div>
      <${Problem} error=${error} />
      <div class="verdicts">
        ${Object.entries(VERDICTS).map(([verdict, words]) =>
          html`<${Button} scope="approve" class=${wait && { pass: "primary", fail: "danger" }[verdict]} disabled=${off} onClick=${() => give(verdict)}>${words}<//>`)}
      </div>
      <div class="preferences" role="group" aria-label="Preference">
        ${Object.entries(PREFERENCES).map(([name, words]) =>
          html`<${Button} scope="approve" class="plain" disabled=${off} onClick=${() => prefer(name)}>${words}<//>`)}
      </div>
    </div>
  <//>`;
}

export function Ledger({ runId }) {
  const entries = useGet(`feedback${query({ run_id: runId })}`, useStudio().changes);
  const said = entries.data?.filter((entry) => entry.kind !== "ending") ?? [];
  const fileOf = (file) => ({ ...file, route: path`feedback/attachments/${file.sha256}` });
  function row({ id, feedback, preference, outcome, note, attachments, createdAt }) {
    const words = PREFERENCES[preference] ?? outcome ?? VERDICTS[feedback.verdict.replace("_with_notes", "")];
    return html`<li key=${id}>
      <p class="about"><strong>${words}</strong><span>${feedback.author}</span><${When} at=${createdAt} /></p>
      ${note && html`<p class="prose">${note}</p>`}
      <${Files} files=${attachments.map(fileOf)} />
    </li>`;
  }
  if (!said.length) return entries.error && html`<${Problem} error=${entries.error} retry=${entries.reload} />`;
  return html`<${Card} title="What people said"><ul class="rows">${said.map(row)}</ul><//>`;
}
