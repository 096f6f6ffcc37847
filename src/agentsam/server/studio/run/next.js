// Why a run stands still, and each way on: a button where the server can do it, or else the command.
import { path, post } from "../core/api.js";
import { useAction, useStudio } from "../core/hooks.js";
import { go, runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { ENDED, PULL_REQUEST, isCheck, nameInCommands, shortId } from "../core/words.js";
import { Button, Command, Field, Fold, Notice, Problem, submitting } from "../parts/basics.js";

const LIMITS = {
  max_model_calls: ["maxModelCalls", "Most model calls"],
  max_tool_calls: ["maxToolCalls", "Most tool calls"],
  max_cost: ["maxCost", "Most dollars"],
};

/** Starts the run that goes on from this one, and shows it. */
export const goOn = async (runId, verb, body, tab) => go(runLink((await post(path`runs/${runId}/${verb}`, body)).run_id, tab));

function Unattended({ run, members }) {
  const { workflows } = useStudio().server;
  const isUnknown = ({ workflow, status }) => !ENDED.includes(status) && !workflow.startsWith("agentsam.") && !workflows.includes(workflow);
  const unknown = members.find(isUnknown);
  return html`<${Notice} tone="needs">
    ${unknown
      ? html`No worker has loaded the workflow <code>${unknown.workflow}</code>. Start one with <${Command}>agentsam worker --app MODULE:ATTRIBUTE<//>.`
      : html`It is due, but no worker that is alive would take it. Start one with <${Command}>agentsam worker<//>, or work it with${" "}
          <${Command}>agentsam run resume ${nameInCommands(run)}<//>.`}
  <//>`;
}

function Delivery({ run, work }) {
  const { act, busy, error } = useAction();
  const name = nameInCommands(run);
  const open = () => confirm("Push this branch and open a pull request?") && act(() => goOn(run.id, "pull-request"));
  const others = () => html`<ul class="rows tight">
    <li>Build on it: <${Command}>agentsam run start --from ${name} 'What to do next'<//></li>
    <li>Prove it again: <${Command}>agentsam run verify ${name} --rerun<//></li>
    <li>Remove what is merged or abandoned: <${Command}>agentsam run clean<//></li>
  </ul>`;
  return html`<${Notice} tone="good"><div class="stack close">
    <p>The work is on the branch <code>${work.result.branch}</code>. Bring it into your working tree with <${Command}>agentsam run apply ${name}<//></p>
    <div class="line wrapping">
      <${Button} scope="operate" disabled=${busy} onClick=${open}>Open a pull request<//>
      <${Button} scope="operate" disabled=${busy} onClick=${() => act(() => goOn(run.id, "rebase"))}>Rebase and prove again<//>
    </div>
    <${Fold} summary="More commands">${others}<//>
    <${Problem} error=${error} />
  </div><//>`;
}

/** `{words, fields, bodyOf}` of the retry that would get past this stop, if one would. */
function retryFor(run, { work, error }) {
  const code = run.errorCode;
  const isRefused = code === "revision_limit" || code === "rejected";
  if (isRefused && !work?.agent) return null;
  if (isRefused || (code === "blocked" && work?.agent && work.nodes.work?.runId)) {
    return {
      words: "Grant more revisions",
      fields: html`<div class="grow"><${Field} label="What to do" name="note" autocomplete="off" required=${code === "rejected"} /></div>
        <${Field} label="Revisions" name="revisions" type="number" min="1" max="100" defaultValue="1" required />`,
      bodyOf: (form) => ({ note: form.note, maxRevisions: Number(form.revisions) }),
    };
  }
  if (code === "budget_exhausted" && error?.details?.budget) {
    const [limit, label] = LIMITS[error.details.budget] ?? [];
    // A retry changes no node's own limit, and none in dollars can be kept without a price.
    if (!limit || error.details.runId !== run.id || (limit === "maxCost" && run.costUsd === null)) return null;
    return {
      words: "Go on with this limit",
      fields: html`<${Field} label=${label} name="limit" type="number" min="0" step="any" required />`,
      bodyOf: (form) => ({ [limit]: Number(form.limit) }),
    };
  }
  return code === "needs_human" ? { words: "Decide it now", tab: "review" } : { words: "Retry" };
}

function Stop({ run, receipt }) {
  const { act, busy, error } = useAction();
  const retry = !run.retriedAs && !run.parentRunId && !isCheck(run) && retryFor(run, receipt);
  const send = (form) => act(() => goOn(run.id, "retry", retry.bodyOf?.(form), receipt.work ? retry.tab : ""), "It goes on as a new run.");
  const hasChange = receipt.work?.result.changes.length > 0 && !run.retriedAs && !isCheck(run);
  return html`<${Notice} tone=${{ needs_human: "needs", cancelled: "off" }[run.errorCode] ?? "bad"}><div class="stack close">
    <p class="prose">${run.errorMessage}</p>
    ${run.retriedAs && html`<p>It has gone on as <a href=${runLink(run.retriedAs)}>run ${shortId(run.retriedAs)}</a>.</p>`}
    ${run.parentRunId && !run.retriedAs && html`<p>It goes on from <a href=${runLink(run.parentRunId)}>the run that it is part of</a>.</p>`}
    ${isCheck(run) && html`<p>A check waits for no decision. Once the change is mended, run <${Command}>agentsam check<//> again.</p>`}
    ${retry === null && html`<p>Nothing here can take it further. Mend the cause, and start a new run.</p>`}
    ${retry &&
    html`<form class="way-on" onSubmit=${submitting(send)}>
      ${retry.fields}<${Button} scope="operate" type="submit" disabled=${busy}>${retry.words}<//>
    </form>`}
    ${hasChange && html`<p>To take the change as it is: <${Command}>agentsam run apply ${nameInCommands(run)} --unaccepted<//></p>`}
    <${Problem} error=${error} />
  </div><//>`;
}

export function NextSteps({ run, receipt, members }) {
  if (run.unattended) return html`<${Unattended} run=${run} members=${members} />`;
  if (!ENDED.includes(run.status)) return null;
  if (run.status !== "completed") return html`<${Stop} run=${run} receipt=${receipt} />`;
  const isDelivered = receipt.work?.result.branch && run.workflow !== PULL_REQUEST;
  return isDelivered ? html`<${Delivery} run=${run} work=${receipt.work} />` : null;
}
