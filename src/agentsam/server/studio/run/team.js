// The lead and its co-workers side by side. Each panel draws the events of its own run id.
import { runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { ENDED, number, shortId } from "../core/words.js";
import { Fold, Mark, Output, Status, useSome } from "../parts/basics.js";

const MOST_LINES = 100;
const OUTCOMES = { good: "Done", bad: "Failed" };

export function nameOf(run) {
  const name = run.metadata.role ?? run.metadata.node ?? run.name;
  return run.parentRunId ? String(name ?? run.workflow) : "Lead";
}

/** The first member, and the others with those that need attention first. */
export function useMembers([lead, ...others], step) {
  const rank = (run) => (run.status === "failed" ? 1 : ENDED.includes(run.status) ? 2 : 0);
  return useSome([lead, ...(others.length < step ? others : others.toSorted((a, b) => rank(a) - rank(b)))], step);
}

function Line({ said, divider, tone, label, detail }) {
  if (divider) return html`<li class="divider">${divider}</li>`;
  if (said) return html`<li class="said prose">${said.trim()}</li>`;
  const summary = html`<${Mark} tone=${tone} label=${OUTCOMES[tone]} /><span class="clipped grow">${label}</span>`;
  if (!detail) return html`<li class="line">${summary}</li>`;
  return html`<li><${Fold} summary=${summary}>${() => html`<${Output} value=${detail} />`}<//></li>`;
}

function Panel({ run, lane, isLead }) {
  const story = lane?.story ?? [];
  const first = Math.max(0, story.length - MOST_LINES);
  const doing = lane && [...lane.doing.values()].at(-1);
  const call = story.at(-1)?.tone === "idle" && story.at(-1).label === doing?.label && story.at(-1);
  const name = nameOf(run);
  return html`<section class="card panel" data-run-id=${run.id} aria-label="${name}, run ${run.id}">
    <header>
      <h2 class="clipped">${name}</h2>
      <code class="grow">${isLead ? shortId(run.id) : html`<a href=${runLink(run.id)}>${shortId(run.id)}</a>`}</code>
      <${Status} run=${run} />
    </header>
    ${!isLead && run.metadata.objective && html`<p class="quiet clipped">${String(run.metadata.objective)}</p>`}
    <div class="story" tabindex="0" role="group" aria-label="What ${name} did">
      <ol>
        ${first > 0 && html`<li class="divider"><a href=${runLink(run.id, "events")}>${number(first)} earlier</a></li>`}
        ${story.slice(first).map((line, index) => html`<${Line} key=${first + index} ...${line} ...${line === call && { tone: "busy" }} />`)}
        ${doing && !call && html`<${Line} key="doing" tone="busy" label=${doing.label} />`}
        ${!story.length && !doing && html`<li class="quiet">${ENDED.includes(run.status) ? "It used no agent." : "Nothing to tell yet."}</li>`}
      </ol>
    </div>
  </section>`;
}

export function Team({ members, journal }) {
  const isChore = (run, index) => index > 0 && run.status === "completed" && run.workflow === "repository.index";
  const [shown, more] = useMembers(members.filter((run, index) => !isChore(run, index)), 6);
  return html`<div class="team">
      ${shown.map((run, index) => html`<${Panel} key=${run.id} run=${run} lane=${journal.lanes.get(run.id)} isLead=${!index} />`)}
    </div>
    ${more}`;
}
