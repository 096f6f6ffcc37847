// A run's heading and tabs. Its activity stream says when to load the rest again.
import { get, path, post, query } from "../core/api.js";
import { useAction, useLoad, useTitle } from "../core/hooks.js";
import { runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { ENDED, isTask, number, shortId, span, titleOf } from "../core/words.js";
import { Button, Empty, Loaded, Problem, Status, When } from "../parts/basics.js";
import { Review } from "../review/page.js";
import { Events } from "./events.js";
import { useJournal } from "./journal.js";
import { Retrieved } from "./knowledge.js";
import { Attempts, PullRequest } from "./life.js";
import { NextSteps } from "./next.js";
import { Overview } from "./overview.js";
import { Receipt } from "./receipt.js";

const TABS = {
  "": ["Overview", Overview],
  review: ["Review", Review],
  knowledge: ["Knowledge", Retrieved],
  events: ["Events", Events],
  receipt: ["Receipt", Receipt],
};
const TELLING_OF_ITS_LIFE = ["", "review", "receipt"];
const membersOf = (run) => [run, ...run.children.flatMap(membersOf)];

async function load(id) {
  const read = (part) => get(path`runs/${id}` + part);
  const [run, tree, state, receipt] = await Promise.all(["", "/tree", "/state", "/receipt"].map(read));
  return { run, state, receipt, members: membersOf(tree).filter((member) => member.kind === "run" || member === tree) };
}

function Cancel({ run }) {
  const { act, busy, error } = useAction();
  const cancel = () =>
    confirm("Cancel this run and everything that it started?") && act(() => post(path`runs/${run.id}/cancel`), "Cancelled.");
  return html`${!ENDED.includes(run.status) && html`<${Button} scope="operate" disabled=${busy} onClick=${cancel}>Cancel run<//>`}
    <${Problem} error=${error} />`;
}

function Heading({ run }) {
  const related = (words, id) => id && html`<span>${words} <a href=${runLink(id)}>${shortId(id)}</a></span>`;
  return html`<div class="heading">
    <div class="grow">
      <h1 class="objective" title=${titleOf(run)}>${titleOf(run)}</h1>
      <p class="about">
        <${Status} run=${run} /><code>${run.id}</code><span>Started <${When} at=${run.createdAt} /></span>
        ${run.latencyMs > 0 && html`<span>Took ${span(run.latencyMs)}</span>`}
        ${related("Part of", run.parentRunId)}${related("Follows", run.metadata.follows && String(run.metadata.follows))}
        ${related("Retry of", run.retryOf)}${related("Retried as", run.retriedAs)}
      </p>
    </div>
    <${Cancel} run=${run} />
  </div>`;
}

function Run({ tab, ...view }) {
  const { run, journal } = view;
  // A branch of a task has no result of its own, so its review is its task's.
  if (tab === "review" && !isTask(run) && run.parentRunId) {
    location.replace(runLink(run.parentRunId, tab) + query(view.options));
    return null;
  }
  const tabs = Object.keys(TABS).filter((name) => name !== "review" || isTask(run));
  const link = (name) => html`<a href=${runLink(run.id, name)} aria-current=${name === tab ? "page" : undefined}>
    ${TABS[name][0]}${name === "events" && html`<small>${number(journal.events.length)}</small>`}
  </a>`;
  return html`<${Heading} run=${run} />
    <nav class="tabs" aria-label="This run">${tabs.map(link)}</nav>
    ${TELLING_OF_ITS_LIFE.includes(tab) && html`<${NextSteps} ...${view} /><${PullRequest} ...${view} /><${Attempts} ...${view} />`}
    ${tabs.includes(tab) ? html`<${TABS[tab][1]} ...${view} />` : html`<${Empty} title="This run has no such page." />`}`;
}

export function RunPage({ id = "", tab, options }) {
  const journal = useJournal(id);
  const loaded = useLoad(id, () => load(id), journal.events.length);
  useTitle(loaded.data ? titleOf(loaded.data.run).slice(0, 80) : "Run");
  if (loaded.error?.status === 404) {
    return html`<h1>Not found</h1>
      <div class="card"><${Empty} title="There is no run ${id}.">It may have been pruned. <a href="#/">Go to the runs</a><//></div>`;
  }
  const view = (data) => html`<${Run} ...${data} journal=${journal} tab=${tab} options=${options} />`;
  return html`<${Loaded} from=${loaded}>${view}<//>`;
}
