// What a run tree waits for, and until when.
import { path, post } from "../core/api.js";
import { useAction } from "../core/hooks.js";
import { runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { PULL_REQUEST } from "../core/words.js";
import { Ask, Until, askFor } from "../parts/asks.js";
import { Button, Card, Steady, When, submitting, useSome } from "../parts/basics.js";
import { nameOf } from "./team.js";

const REASONS = { scheduled: "A timer", retry: "A retry", rate_limit: "A rate limit", external: "An outside system" };
const isForPerson = (wait) => wait.kind === "approval" || wait.kind === "input";

function payloadOf(text) {
  try {
    return JSON.parse(text || "null");
  } catch {
    return text;
  }
}

function Machine({ wait, place }) {
  const { act, busy, error } = useAction();
  const key = wait.kind === "event" && wait.request.event;
  const send = ({ payload }) =>
    act(() => post(path`runs/${wait.runId}/signal`, { key, payload: payloadOf(payload), dedupeKey: wait.id }), "Sent.");
  const title = key ? html`The event <code>${key}</code>` : `${REASONS[wait.reason] ?? wait.reason}: ${wait.name}`;
  const about = html`${place}<span>Since <${When} at=${wait.createdAt} /></span>
    <${Until} word="Wakes" at=${wait.wakeAt} /><${Until} word="Gives up" at=${wait.expiresAt} />
    ${!wait.wakeAt && !wait.expiresAt && html`<span>${wait.kind === "poll" ? "Checked while a worker runs" : "No time limit"}</span>`}`;
  return html`<${Ask} tone="asleep" title=${title} about=${about} error=${error}>
    ${key &&
    html`<form class="actions" onSubmit=${submitting(send)}>
      <input name="payload" aria-label="Payload" placeholder="Payload (JSON or text)" autocomplete="off" />
      <${Button} scope="operate" type="submit" disabled=${busy}>Send the event<//>
    </form>`}
  <//>`;
}

export function Waits({ run, members }) {
  // A pull request's own polls and events are nothing for a person to act on.
  const waits = run.waits.filter((wait) => run.workflow !== PULL_REQUEST || wait.runId !== run.id || isForPerson(wait));
  const [shown, more] = useSome(waits.toSorted((a, b) => isForPerson(b) - isForPerson(a)), 5);
  const byId = new Map(members.map((member) => [member.id, member]));
  function row(wait) {
    const isPromotion = byId.get(wait.runId)?.workflow === "agentsam.promotion";
    const asker = wait.runId !== run.id && byId.get(wait.runId);
    const place = asker && html`<a href=${runLink(asker.id)}>${nameOf(asker)}</a>`;
    return html`<${isForPerson(wait) ? askFor(wait) : Machine} key=${wait.id} wait=${wait} place=${place} isPromotion=${isPromotion} />`;
  }
  const needsYou = shown.some(isForPerson);
  return html`<${Steady} keys=${shown.map((wait) => wait.id)}>
    ${shown.length > 0 &&
    html`<${Card} title=${needsYou ? "Waiting for you" : "Waiting for"} class=${needsYou ? "calling" : ""}>
      <ul class="rows">${shown.map(row)}</ul>${more}
    <//>`}
  <//>`;
}
