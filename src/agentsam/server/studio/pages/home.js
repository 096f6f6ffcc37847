import { query } from "../core/api.js";
import { useGet, useStudio, useTitle } from "../core/hooks.js";
import { go, runLink } from "../core/routes.js";
import { html, useEffect, useRef, useState } from "../core/view.js";
import { count, dollars, isTask, shortId, span, titleOf } from "../core/words.js";
import { Ask, DeadLetter, askFor } from "../parts/asks.js";
import { Button, Card, Empty, Loaded, Mark, Status, Steady, When, useSome } from "../parts/basics.js";
import { StartDialog } from "./start.js";

const PAGE = 25;
const TYPING_MS = 250;
const FILTERS = {
  "": ["All", []],
  working: ["Working", ["queued", "running"]],
  person: ["Left to you", []],
  waiting: ["Waiting", ["waiting_external", "waiting_child", "awaiting_input", "awaiting_approval", "sleeping", "retry_scheduled"]],
  done: ["Done", ["completed"]],
  stopped: ["Stopped", ["failed", "timed_out", "cancelled"]],
};

export const needsOf = (inbox) => [...inbox.approvals, ...inbox.questions, ...inbox.promotions, ...inbox.deadLetters];

function Need({ item }) {
  if (item.error) return html`<${DeadLetter} letter=${item} />`;
  if (item.candidate) {
    return html`<${Ask} title=${item.summary} about=${html`<a href=${runLink(item.runId)}>Run ${shortId(item.runId)}</a>`}>
      <div class="actions"><a class="button primary" href="#/promotions">See the evaluation</a></div>
    <//>`;
  }
  const name = item.objective || item.workflow;
  const isSaid = item.request.summary.includes(name);
  const place = html`<a href=${runLink(item.rootRunId)}>${isSaid ? `Run ${shortId(item.rootRunId)}` : name}</a>`;
  return html`<${askFor(item)} wait=${item} place=${place} />`;
}

function Needs({ inbox }) {
  const [shown, more] = useSome(needsOf(inbox), 6);
  const keyOf = (item) => item.id ?? item.runId;
  return html`<${Steady} keys=${shown.map(keyOf)}>
    ${shown.length
      ? html`<ul class="rows">${shown.map((item) => html`<${Need} key=${keyOf(item)} item=${item} />`)}</ul>${more}`
      : html`<p class="calm"><${Mark} tone="good" />Nothing needs you.</p>`}
  <//>`;
}

function Row({ run }) {
  const spent = run.modelCallCount > 0 && [
    count(run.modelCallCount, "model call"),
    run.costUsd === null ? "cost unknown" : dollars(run.costUsd),
  ];
  const facts = [!isTask(run) && titleOf(run) !== run.workflow && run.workflow, run.latencyMs && span(run.latencyMs), spent];
  return html`<li>
    <a class="run-row" href=${runLink(run.id)}>
      <span class="run-title">${titleOf(run)}</span>
      <span class="about"><code>${shortId(run.id)}</code>${facts.flat().map((fact) => fact ? html`<span>${fact}</span>` : null)}</span>
      <${Status} run=${run} /><${When} at=${run.createdAt} />
    </a>
  </li>`;
}

function Runs({ options, onStart }) {
  const { changes, server } = useStudio();
  const { show = "", q = "", workflow = "", pages = "" } = options;
  const cursors = pages ? pages.split(",") : [];
  const status = Object.hasOwn(FILTERS, show) ? FILTERS[show][1] : [];
  const runs = useGet(`runs${query({ status, q, workflow, needs_person: show === "person", before: cursors.at(-1), limit: PAGE + 1 })}`, changes);
  const link = (change) => `#/${query({ show, q, workflow, ...change })}`;
  const [typed, setTyped] = useState(q);
  const sent = useRef(q);
  useEffect(() => void (q !== sent.current && setTyped(q)), [q]);
  useEffect(() => {
    const search = () => location.replace(link({ q: (sent.current = typed.trim()) }));
    const timer = typed.trim() !== q && setTimeout(search, TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, show, workflow]);

  const filter = ([name, [label]]) =>
    html`<a href=${link({ show: name })} aria-current=${name === show ? "true" : undefined}>${label}</a>`;
  const turn = (to) => () => go(link({ pages: to.join(",") }));
  function list(found) {
    if (found.length) return html`<ul class="rows bare">${found.slice(0, PAGE).map((run) => html`<${Row} key=${run.id} run=${run} />`)}</ul>`;
    if (show || q || workflow || pages) return html`<${Empty} title="No run matches."><a href="#/">Clear the filters</a><//>`;
    return html`<${Empty} title="No runs yet.">
      Say what you want and which checks prove it done.<br />
      <${Button} scope="operate" onClick=${onStart}>Start the first task<//>
    <//>`;
  }
  const hasOlder = runs.data?.length > PAGE;
  const workflows = new Set(["agentsam.task", ...server.workflows, workflow].filter(Boolean));
  return html`<${Card} title="Runs">
    <div class="toolbar">
      <nav class="segments" aria-label="Status">${Object.entries(FILTERS).map(filter)}</nav>
      <select aria-label="Workflow" value=${workflow} onChange=${(e) => go(link({ workflow: e.target.value }))}>
        <option value="">Any workflow</option>
        ${[...workflows].map((name) => html`<option value=${name}>${name === "agentsam.task" ? "Tasks" : name}</option>`)}
      </select>
      <input type="search" class="grow" aria-label="Search the runs" placeholder="Search objectives and ids"
        maxlength="200" value=${typed} onInput=${(e) => setTyped(e.target.value)} />
    </div>
    <${Loaded} from=${runs}>${list}<//>
    ${(pages || hasOlder) &&
    html`<div class="pager">
      <${Button} disabled=${!pages} onClick=${turn(cursors.slice(0, -1))}>Newer<//>
      <span class="quiet">Page ${cursors.length + 1}</span>
      <${Button} aria-disabled=${!hasOlder} onClick=${() => hasOlder && turn([...cursors, runs.data[PAGE - 1].id])()}>Older<//>
    </div>`}
  <//>`;
}

export function Home({ options }) {
  const { inbox, server } = useStudio();
  const [starting, setStarting] = useState(false);
  useTitle("Runs");
  return html`<div class="heading">
      <h1>${server.project}</h1>
      <${Button} scope="operate" class="primary" onClick=${() => setStarting(true)}>New task<//>
    </div>
    <${Card} title="Needs you"><${Loaded} from=${inbox}>${(data) => html`<${Needs} inbox=${data} />`}<//><//>
    <${Runs} options=${options} onStart=${() => setStarting(true)} />
    <${StartDialog} open=${starting} onClose=${() => setStarting(false)} />`;
}
