// What a run asks of a person, with the controls that settle it. The wait's id binds each answer.
import { get, path, post } from "../core/api.js";
import { useAction } from "../core/hooks.js";
import { go, runLink } from "../core/routes.js";
import { pause } from "../core/stream.js";
import { html, useState } from "../core/view.js";
import { ENDED, count, moment, shortHash } from "../core/words.js";
import { Button, Fold, Mark, Output, Problem, When, submitting } from "./basics.js";

const ENDING_MS = 60_000;
const LOOK_MS = 300;

/** Whether it asks for a task's work to be accepted, and not for leave to do something. */
export const isReview = (wait) =>
  wait.kind === "approval" && Array.isArray(wait.request.action?.protected);

/** The id of the conflict that a question is about, if it is about one. */
export const conflictOf = (wait) => /^(.*\/(?:claim|change)\d+)\/ask\d+$/.exec(wait.name)?.[1];

const reviewLink = (wait) => runLink(wait.runId, "review") + path`?wait=${wait.id}`;

export async function decide(wait, verb, more) {
  const { decisionRecorded } = await post(path`runs/${wait.runId}/${verb}`, { waitId: wait.id, ...more });
  if (decisionRecorded === false) throw new Error("This had been decided already, so yours was not recorded.");
}

/** The run once it has ended, as a decision will make it do. Throws `otherwise` if no worker gets to it. */
export async function ending(runId, otherwise) {
  for (const until = Date.now() + ENDING_MS; Date.now() < until; await pause(LOOK_MS)) {
    const run = await get(path`runs/${runId}`);
    if (ENDED.includes(run.status)) return run;
    if (run.unattended) break;
  }
  throw new Error(otherwise);
}

async function installed(runId) {
  const run = await ending(runId, "It is approved, but not installed yet. That happens once a worker takes the run.");
  if (run.status !== "completed") throw new Error(`It was approved, but not installed. ${run.errorMessage}`);
}

const subjectOf = (wait) => wait.request.summary.trim() || wait.name;

export const Until = ({ at, word = "Expires" }) =>
  at ? html`<span>${word} ${moment(at)} (<${When} at=${at} />)</span>` : null;

export function Ask({ tone = "needs", title, about, children, error }) {
  return html`<li class="ask">
    <${Mark} tone=${tone} />
    <div class="ask-words">
      <p class="prose strong">${title}</p>
      <p class="about">${about}</p>
    </div>
    ${children}
    <${Problem} error=${error} />
  </li>`;
}

/** `place` is a link to the run, where that is not the page. */
function about(wait, place, more) {
  return html`${place}${more}<span>Asked <${When} at=${wait.createdAt} /></span><${Until} at=${wait.expiresAt} />`;
}

export function Acceptance({ wait, place }) {
  const { act, busy, error } = useAction();
  const { tree, changes, protected: touched } = wait.request.action;
  const approve = () => act(() => decide(wait, "approve", { tree }), "Approved.");
  const files = changes.length === 1 ? changes[0].path : count(changes.length, "file");
  const change = html`<span>${files}</span><span>Tree <code>${shortHash(tree)}</code></span>`;
  return html`<${Ask} title=${wait.request.summary} about=${about(wait, place, change)} error=${error}>
    <div class="actions">
      ${!touched.length && html`<${Button} scope="approve" disabled=${busy} onClick=${approve}>Looks good<//>`}
      <a class="button primary" href=${reviewLink(wait)}>Review</a>
    </div>
  <//>`;
}

export function Approval({ wait, place, isPromotion }) {
  const { act, busy, error } = useAction();
  const [note, setNote] = useState("");
  const { action } = wait.request;
  const send = (verb) => decide(wait, verb, { note: note.trim() || null });
  const reject = () => act(() => send("reject"), "Rejected.");
  const approve = () =>
    isPromotion ? act(() => send("approve").then(() => installed(wait.runId)), "Promoted.") : act(() => send("approve"), "Approved.");
  return html`<${Ask} title=${subjectOf(wait)} about=${about(wait, place)} error=${error}>
    <div class="actions">
      <input aria-label="Note" placeholder="Note (optional)" value=${note} onInput=${(e) => setNote(e.target.value)} />
      <${Button} scope="approve" disabled=${busy} onClick=${reject}>Reject<//>
      <${Button} scope="approve" class="primary" disabled=${busy} onClick=${approve}>Approve<//>
    </div>
    ${action && html`<${Fold} class="below" summary="What it would allow">${() => html`<${Output} value=${action} />`}<//>`}
  <//>`;
}

export function Question({ wait, place }) {
  const { act, busy, error } = useAction();
  const send = submitting(({ value }) => act(() => decide(wait, "answer", { value: value.trim() }), "Answered."));
  const controls = conflictOf(wait)
    ? html`<div class="actions"><a class="button primary" href=${reviewLink(wait)}>Compare the sides</a></div>`
    : html`<form class="actions" onSubmit=${send}>
        <input name="value" aria-label="Answer" placeholder="Your answer" autocomplete="off" required />
        <${Button} scope="approve" type="submit" class="primary" disabled=${busy}>Answer<//>
      </form>`;
  const summary = subjectOf(wait);
  const title = conflictOf(wait) ? summary.split(" Answer with ")[0] : summary;
  return html`<${Ask} title=${title} about=${about(wait, place)} error=${error}>${controls}<//>`;
}

export function DeadLetter({ letter }) {
  const { act, busy, error } = useAction();
  const send = (verb) => post(`dead-letters/${verb}`, { runIds: [letter.runId] });
  const redrive = async () => go(runLink((await send("redrive")).redriven[letter.runId]));
  const discard = () =>
    confirm("Discard this dead letter? Its run stays as it ended.") && act(() => send("discard"), "Discarded.");
  const facts = html`<a href=${runLink(letter.runId)}>${letter.workflow}</a>
    <span>Dead letter from ${letter.queue}</span><${When} at=${letter.createdAt} />`;
  return html`<${Ask} tone="bad" title=${letter.error.message} about=${facts} error=${error}>
    <div class="actions">
      <${Button} scope="operate" disabled=${busy} onClick=${discard}>Discard<//>
      ${letter.kind !== "poll" &&
      html`<${Button} scope="operate" class="primary" disabled=${busy} onClick=${() => act(redrive, "Redriven as a new run.")}>Redrive<//>`}
    </div>
  <//>`;
}

export const askFor = (wait) => (wait.kind === "input" ? Question : isReview(wait) ? Acceptance : Approval);
