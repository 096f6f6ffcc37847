// What has become of a result: its rival attempts, its pull request, and who decided what.
import { runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { count, number, shortHash, shortId } from "../core/words.js";
import { Badge, Card, Command, Table, When } from "../parts/basics.js";

const KINDS = { approved: "Approved", rejected: "Not approved", more_revisions: "More revisions granted", conflict: "Conflict decided" };
const STATES = { open: ["busy", "Open"], merged: ["good", "Merged"], closed: ["off", "Closed"] };
const CHECKS = { pass: ["good", "passed"], fail: ["bad", "failed"], pending: ["idle", "is pending"] };
const spaced = (word) => word?.replaceAll("_", " ");

export const whoDecided = ({ kind, by }) => `${KINDS[kind]} by ${by ?? "a person"}`;

/** A forge's checks give any address that they like. */
const Outside = ({ url, children }) =>
  /^https?:\/\//i.test(url) ? html`<a href=${url} target="_blank" rel="noreferrer">${children}</a>` : children;

export function Decisions({ work: { decisions = [] } }) {
  const row = (decision) => html`<li>
    <p class="about">
      <strong>${whoDecided(decision)}</strong>${decision.tree && html`<span>Tree <code>${shortHash(decision.tree)}</code></span>`}
      ${decision.at && html`<${When} at=${Date.parse(decision.at)} />`}
    </p>
    ${decision.note && html`<p class="prose">${decision.note}</p>`}
  </li>`;
  return decisions.length > 0 && html`<${Card} title="Decisions"><ul class="rows">${decisions.map(row)}</ul><//>`;
}

/** Tests can prove a change that is still not accepted, as when it edits what they expect. */
const proofOf = ({ level, stopReason }) =>
  level && level !== "unproven" && stopReason && stopReason !== "accepted" ? `${spaced(level)}, but not accepted` : spaced(level);

export function Attempts({ receipt: { attempts } }) {
  if (!attempts) return null;
  const columns = {
    Attempt: (each) => html`${each.number} ${each.number === attempts.chosen && html`<span class="tag">Chosen</span>`}`,
    Outcome: (each) => spaced(each.stopReason) ?? "under way",
    Proof: proofOf,
    "Faults caught": (each) => each.mutantsTried > 0 && `${each.mutantsCaught} of ${each.mutantsTried}`,
    Lines: (each) => each.changedLines !== null && number(each.changedLines),
    Change: (each) => html`<a href=${runLink(each.runId, "review")}>${each.branch ? "Review or take" : "Review"} attempt ${each.number}</a>`,
  };
  return html`<${Card} title="Attempts"><div class="stack">
    ${attempts.reason && html`<p>${attempts.reason}</p>`}
    <${Table} label="The attempts" rows=${attempts.all} columns=${columns} />
  </div><//>`;
}

export function PullRequest({ receipt: { pullRequest: pull } }) {
  if (!pull) return null;
  const [tone, state] = STATES[pull.state];
  const check = ({ name, status, url }) =>
    html`<li><${Badge} tone=${CHECKS[status][0]}><span><${Outside} url=${url}>${name}<//> ${CHECKS[status][1]}</span><//></li>`;
  const revision = ({ causes, outcome, runId }) =>
    html`<li>For ${causes.join(" and ")}: ${spaced(outcome)} (<a href=${runLink(runId, "review")}>${shortId(runId)}</a>)</li>`;
  return html`<${Card} title="Pull request" aside=${html`<${Badge} tone=${tone}>${state}<//>`}><div class="stack">
    <p class="about">
      <${Outside} url=${pull.url}>${pull.repository}#${pull.number}<//>
      <span><code>${pull.branch}</code> into <code>${pull.baseBranch}</code></span>
      <span>${pull.revisions.length} of ${count(pull.maxRevisions, "revision")} used</span>
    </p>
    ${pull.checks.length ? html`<ul class="about">${pull.checks.map(check)}</ul>` : html`<p class="quiet">The forge reports no checks.</p>`}
    ${pull.revisions.length > 0 && html`<ul class="rows tight">${pull.revisions.map(revision)}</ul>`}
    ${pull.ignored.length > 0 && html`<p class="quiet">Ignored: ${count(pull.ignored.length, "comment")} by people who may not write.</p>`}
    ${pull.state !== "open" && html`<p>Remove its branches and snapshots with <${Command}>agentsam run clean<//></p>`}
  </div><//>`;
}
