import { useGet, useNow, useStudio, useTitle } from "../core/hooks.js";
import { runLink } from "../core/routes.js";
import { html, useState } from "../core/view.js";
import { count, number, shortId, span } from "../core/words.js";
import { DeadLetter } from "../parts/asks.js";
import { Badge, Button, Card, Empty, Figures, Loaded, Notice, Steady, Table, When, useSome } from "../parts/basics.js";

// Workers and breakers change without any run moving.
const REFRESH_MS = 5000;
const BREAKERS = { closed: ["good", "Closed"], open: ["bad", "Open"] };
const NONE = "–";

function Backlog({ queues }) {
  const [all, setAll] = useState(false);
  const used = queues.filter((q) => q.queued + q.running + q.waiting + q.deadLetters);
  const columns = {
    Queue: (q) => html`<code>${q.name}</code>`,
    Queued: (q) => number(q.queued),
    Running: (q) => number(q.running) + (q.concurrency ? ` of ${q.concurrency}` : ""),
    Waiting: (q) => number(q.waiting),
    "Dead letters": (q) => number(q.deadLetters),
    "Longest in line": (q) => (q.oldestQueuedMs === null ? NONE : span(q.oldestQueuedMs)),
    Priority: (q) => q.priority,
  };
  const toggle = html`<${Button} class="plain" onClick=${() => setAll(!all)}>${all ? "Hide idle queues" : "Show idle queues"}<//>`;
  return html`<${Card} title="Backlog" aside=${toggle}>
    ${all || used.length
      ? html`<${Table} label="Backlog" rows=${all ? queues : used} columns=${columns} />`
      : html`<${Empty} title="Every queue is empty." />`}
  <//>`;
}

function DeadLetters({ letters }) {
  const [shown, more] = useSome(letters, 20);
  return html`<${Card} title="Dead letters"><${Steady} keys=${shown.map((letter) => letter.runId)}>
    ${shown.length
      ? html`<ul class="rows">${shown.map((letter) => html`<${DeadLetter} key=${letter.runId} letter=${letter} />`)}</ul>${more}`
      : html`<${Empty} title="No dead letters.">A run that uses up its retries waits here to be redriven.<//>`}
  <//><//>`;
}

function Listing({ title, rows, columns, none, children }) {
  return html`<${Card} title=${title}>
    ${rows.length ? html`<${Table} label=${title} rows=${rows} columns=${columns} />` : html`<${Empty} title=${none}>${children}<//>`}
  <//>`;
}

const runOrNone = (id) => (id ? html`<a href=${runLink(id)}>${shortId(id)}</a>` : NONE);
const timeOrNone = (at) => (at ? html`<${When} at=${at} />` : NONE);
const WORKER = {
  Worker: (w) => html`<code>${w.id}</code>`,
  Takes: (w) => (w.rootRunId ? html`Only ${runOrNone(w.rootRunId)}` : (w.queues?.join(", ") ?? "Every queue")),
  Knows: (w) => html`<span title=${w.workflows.join(", ")}>${count(w.workflows.length, "workflow")}</span>`,
};
const BREAKER = {
  Breaker: (b) => html`<code>${b.name}</code>`,
  State: (b) => {
    const [tone, words] = BREAKERS[b.state] ?? ["needs", "Trying again"];
    return html`<${Badge} tone=${tone}>${words}<//>`;
  },
  Failures: (b) => b.failures,
  "Next try": (b) => timeOrNone(b.retryAt),
};
const SCHEDULE = {
  Schedule: (s) => s.name,
  When: (s) => html`<code>${s.cron}</code> ${s.timezone}`,
  Workflow: (s) => s.workflow,
  Next: (s) => timeOrNone(s.nextAt),
  "Last run": (s) => runOrNone(s.lastRunId),
};

function Status({ status: { queues, deadLetters, breakers, workers } }) {
  const total = (name) => number(queues.reduce((sum, queue) => sum + queue[name], 0));
  const totals = [["Queued", total("queued")], ["Running", total("running")], ["Waiting, at no cost", total("waiting")], ["Workers", workers.length]];
  return html`${!workers.length && html`<${Notice} tone="needs">No worker is alive, so nothing moves. Start one with <code>agentsam worker</code>.<//>`}
    <div class="card"><${Figures} of=${totals} /></div>
    <${Backlog} queues=${queues} />
    <${DeadLetters} letters=${deadLetters} />
    <div class="halves">
      <${Listing} title="Workers" rows=${workers} columns=${WORKER} none="No worker is alive." />
      <${Listing} title="Breakers" rows=${breakers} columns=${BREAKER} none="No breaker is in use.">
        One opens when a provider keeps failing, and holds its work back.
      <//>
    </div>`;
}

export function Queues() {
  const version = `${useStudio().changes}/${Math.floor(useNow(REFRESH_MS) / REFRESH_MS)}`;
  const status = useGet("queues", version);
  const schedules = useGet("schedules", version);
  useTitle("Queues");
  const listed = (rows) => html`<${Listing} title="Schedules" rows=${rows} columns=${SCHEDULE} none="No schedules.">
    Add one with <code>agentsam schedule add</code>.
  <//>`;
  return html`<div class="heading"><h1>Queues</h1></div>
    <${Loaded} from=${status}>${(data) => html`<${Status} status=${data} />`}<//>
    ${status.data && html`<${Loaded} from=${schedules}>${listed}<//>`}`;
}
