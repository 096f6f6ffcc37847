// A person's verdict. With an open approval it decides the run; otherwise it only enters the ledger.
import { path, post, query } from "../core/api.js";
import { useAction, useGet, useKept, useStudio } from "../core/hooks.js";
import { html, useRef, useState } from "../core/view.js";
import { PULL_REQUEST, bytes, count, isTask, shortHash } from "../core/words.js";
import { Until, decide, ending } from "../parts/asks.js";
import { Button, Card, Field, Notice, Problem, Steady, When } from "../parts/basics.js";
import { Files } from "../parts/files.js";
import { whoDecided } from "../run/life.js";
import { goOn } from "../run/next.js";
import { isWritten, noteWith } from "./comments.js";

const MOST_BYTES = 10 * 2 ** 20;
const MOST_FILES = 10;
const VERDICTS = { pass: "Looks good", revise: "Needs changes", fail: "Something is wrong" };
const PREFERENCES = { "keep-this": "Keep this", "more-like-this": "More like this", "not-this-style": "Not this style" };
const DECIDED = { pass: "Approved.", revise: "Changes asked for.", fail: "Rejected." };

const encoded = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, base64: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** Where Needs changes would end the run. Another revision is a retry, once the run has stopped. */
function LastRevision({ run, work, off, act, askForChanges }) {
  const parent = useGet(run.parentRunId ? path`runs/${run.parentRunId}` : null).data;
  const top = run.parentRunId ? parent : run;
  const mayGrant = work.agent && top && isTask(top) && !top.parentRunId && top.workflow !== PULL_REQUEST;
  async function grant() {
    await askForChanges();
    await ending(top.id, "Your note is recorded, but the run has not stopped yet. Once it has, grant the revision on its page.");
    await goOn(top.id, "retry", { maxRevisions: 1 }, "review");
  }
  return html`<${Notice} tone="needs"><div class="stack close">
    <p>${work.agent ? "No revision is left." : "This run has no agent that could revise it."}</p>
    ${mayGrant && html`<${Button} scope="operate" disabled=${off} onClick=${() => act(grant, "Another revision is granted.")}>Grant another revision<//>`}
    <${Button} scope="approve" class="danger" disabled=${off} onClick=${() => act(askForChanges, "Not accepted. The run ends.")}>End the run<//>
  </div><//>`;
}

function Settled({ work, tree, onLeave }) {
  const decision = tree && work.decisions?.findLast((each) => each.tree === tree);
  return html`<div class="stack close" role="status">
    <p class="strong">${decision ? `This has been decided. ${whoDecided(decision)}.` : "This is no longer asked: it has been decided, or its time ran out."}</p>
    <div><${Button} class="plain place" onClick=${onLeave}>Give feedback for the ledger<//></div>
  </div>`;
}

function Drafts({ comments, reach }) {
  const row = (comment) => html`<li key=${comment.key} class="line">
    <${Button} class="plain place clipped" disabled=${!reach(comment)} onClick=${reach(comment)}><code>${comment.path.split("/").at(-1)}:${comment.line}</code><//>
    <span class="clipped grow">${comment.text}</span>
    <${Button} class="plain" aria-label="Remove the comment on line ${comment.line}" onClick=${comment.onRemove}>×<//>
  </li>`;
  return comments.length > 0 && html`<ul aria-label="Comments to send">${comments.map(row)}</ul>`;
}

/** `wait` is the approval for the tree on screen, and `linked` one that the address names and that has closed. `held` says why nothing may be sent. */
export function Decision({ run, work, wait, linked, held, drafts, reach, onDecided }) {
  const { act, busy, error } = useAction();
  const [note, setNote] = useKept(`note.${run.id}`, "");
  const [files, setFiles] = useState([]);
  const [choosingFor, setChoosing] = useState(null);
  const [left, leave] = useState(null);
  const picker = useRef();
  // Buttons that have stood for a decision never turn into the ledger's by themselves.
  const lastAsked = useRef(linked && { id: linked });
  if (wait) lastAsked.current = wait;
  const isSettled = !wait && Boolean(lastAsked.current) && lastAsked.current.id !== left;
  const isDeciding = Boolean(wait) || isSettled;
  const tree = lastAsked.current?.request?.action.tree;
  const revisionsLeft = work.agent ? work.maxRevisions - (wait?.request.action.revision ?? 0) : 0;
  const said = noteWith(note, drafts.remarks) || null;

  async function attachments() {
    if (files.length > MOST_FILES) throw new Error(`At most ${MOST_FILES} files can be attached.`);
    if (files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) throw new Error(`The attachments are over ${bytes(MOST_BYTES)} in all.`);
    return Promise.all(files.map(encoded));
  }
  async function record(what, attached) {
    await post(path`runs/${work.runId}/feedback`, { ...what, note: said, attachments: attached ?? (await attachments()) });
    setFiles([]);
  }
  function forget() {
    setNote("");
    drafts.clear();
  }
  /** The decision goes first, so that one which is refused leaves nothing in the ledger. */
  async function judge(verdict) {
    if (verdict === "revise" && !said) throw new Error("Say in the note what should change.");
    const attached = await attachments();
    await decide(wait, verdict === "pass" ? "approve" : "reject", { tree, note: said, ...(verdict === "fail" && { final: true }) });
    forget();
    onDecided();
    if (!attached.length) return;
    await record({ verdict }, attached).catch(({ message }) => {
      throw new Error(`The decision stands, but its attachments were not kept. ${message}`);
    });
  }
  function give(verdict) {
    if (!wait) return act(() => record({ verdict }).then(forget), "Recorded in the ledger.");
    if (verdict === "revise" && said && revisionsLeft < 1) return setChoosing(wait.id);
    if (verdict === "fail" && !confirm("Reject this work? The run ends.")) return;
    act(() => judge(verdict), DECIDED[verdict]);
  }

  const prefer = (preference) => act(() => record({ preference }).then(() => wait || forget()), "Recorded for this project.");
  const attach = (more) => setFiles([...files.filter((file) => !more.some(({ name }) => name === file.name)), ...more]);
  function pick(event) {
    attach([...event.target.files]);
    event.target.value = "";
  }
  const off = busy || isSettled || Boolean(held);
  const hint = !wait
    ? !isSettled && "This goes to the feedback ledger and changes no run."
    : revisionsLeft > 0
      ? `Needs changes sends the note and your comments to the agent; ${count(revisionsLeft, "revision")} left.`
      : "No revision is left, so Needs changes asks how to go on.";
  return html`<${Card} title=${isDeciding ? "Your decision" : "Your feedback"} class=${wait ? "calling" : ""}
    aside=${wait && html`<small>For tree <code>${shortHash(tree)}</code></small>`}>
    <div class="stack">
      ${isSettled && html`<${Settled} work=${work} tree=${tree} onLeave=${() => leave(lastAsked.current.id)} />`}
      ${wait?.expiresAt && html`<p class="about"><${Until} at=${wait.expiresAt} /></p>`}
      <${Field} as="textarea" label="Note" name="note" rows="3" value=${note} hint=${held || hint}
        onInput=${(e) => setNote(e.target.value)} onPaste=${(e) => attach([...e.clipboardData.files])} />
      <${Drafts} comments=${drafts.remarks.filter(isWritten)} reach=${reach} />
      <div class="line wrapping">
        <input ref=${picker} type="file" multiple hidden onChange=${pick} />
        <${Button} scope="approve" class="plain" onClick=${() => picker.current.click()}>Attach a file<//>
        ${files.map((file) => html`<button class="tag" aria-label="Remove ${file.name}"
          onClick=${() => setFiles(files.filter((each) => each !== file))}>${file.name} ×</button>`)}
      </div>
      <${Problem} error=${error} />
      <div class="verdicts"><${Steady} keys=${wait ? [wait.id] : []}>
        ${Object.entries(VERDICTS).map(([verdict, words]) =>
          html`<${Button} scope="approve" class=${wait && { pass: "primary", fail: "danger" }[verdict]} disabled=${off} onClick=${() => give(verdict)}>${words}<//>`)}
      <//></div>
      ${choosingFor === wait?.id && html`<${LastRevision} run=${run} work=${work} off=${off} act=${act} askForChanges=${() => judge("revise")} />`}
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
