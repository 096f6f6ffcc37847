// The stream as it came, a page at a time.
import { html, useMemo, useState } from "../core/view.js";
import { clock, number } from "../core/words.js";
import { Button, Card, Empty, Fold, Output } from "../parts/basics.js";
import { typeOf } from "./journal.js";
import { nameOf } from "./team.js";

const PAGE = 100;

function Row({ event, who }) {
  const summary = html`<time datetime=${event.timestamp}>${clock(Date.parse(event.timestamp))}</time>
    ${who && html`<span class="tag">${who}</span>`}<code>${typeOf(event)}</code><span class="clipped grow">${event.label}</span>`;
  return html`<li data-seq=${event.seq}><${Fold} summary=${summary}>${() => html`<${Output} value=${event} />`}<//></li>`;
}

export function Events({ journal: { events }, members }) {
  const [words, setWords] = useState("");
  // Counted from the oldest, so that an earlier page holds still while events arrive.
  const [held, hold] = useState(null);
  const found = useMemo(() => {
    const wanted = words.trim().toLowerCase();
    return wanted ? events.filter((event) => `${typeOf(event)} ${event.label}`.toLowerCase().includes(wanted)) : events;
  }, [words, events.length]);
  const end = held ?? found.length;
  const start = Math.max(0, end - PAGE);
  const names = new Map(members.length > 1 ? members.map((run) => [run.id, nameOf(run)]) : []);
  const row = (event) => html`<${Row} key="${event.run_id}/${event.seq}" event=${event} who=${names.get(event.run_id)} />`;
  function search(event) {
    setWords(event.target.value);
    hold(null);
  }
  return html`<${Card} title="Events, newest first">
    <div class="toolbar">
      <input class="grow" type="search" aria-label="Filter the events" placeholder="Filter by type or label" onInput=${search} />
      <span class="quiet">${number(Math.min(start + 1, end))}–${number(end)} of ${number(found.length)}</span>
      <${Button} disabled=${held === null} onClick=${() => hold(end + PAGE < found.length ? end + PAGE : null)}>Newer<//>
      <${Button} disabled=${!start} onClick=${() => hold(start)}>Older<//>
      <${Button} disabled=${!start} onClick=${() => hold(PAGE)}>Oldest<//>
    </div>
    ${found.length ? html`<ol class="rows tight events">${found.slice(start, end).reverse().map(row)}</ol>` : html`<${Empty} title="No event matches." />`}
  <//>`;
}
