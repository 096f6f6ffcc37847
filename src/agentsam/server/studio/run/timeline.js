// Where the time went: one lane for each run, from the journal's own times.
import { useNow } from "../core/hooks.js";
import { html } from "../core/view.js";
import { clock, count, span } from "../core/words.js";
import { Loading } from "../parts/basics.js";
import { nameOf, useMembers } from "./team.js";

const WIDTH = 1000;
const LONGEST_WAIT_SHARE = 0.25;
// In the order in which they are painted.
const KINDS = { suspended: "Suspended", queued: "Queued", running: null, step: "Checks and steps", tool: "Tools", model: "Model" };

function segmentsOf(lane, now) {
  const open = [...lane.doing.values()].map(({ start }) => ({ kind: "step", start }));
  return [...lane.stays, ...lane.spans, ...open].map((each) => (each.end ? each : { ...each, end: now }));
}

/** Time runs evenly while any run is awake. A long sleep of all of them is drawn short. */
function scaleOf(segments) {
  const start = segments.reduce((least, each) => Math.min(least, each.start), Infinity);
  const end = segments.reduce((most, each) => Math.max(most, each.end), start + 1);
  const awake = segments.filter((each) => each.kind !== "suspended").sort((a, b) => a.start - b.start);
  const sleeps = [];
  let reached = start;
  for (const each of [...awake, { start: end, end }]) {
    if (each.start > reached) sleeps.push({ start: reached, ms: each.start - reached });
    reached = Math.max(reached, each.end);
  }
  const asleep = sleeps.reduce((sum, sleep) => sum + sleep.ms, 0);
  const longest = Math.max(1, (end - start - asleep) * LONGEST_WAIT_SHARE);
  const cuts = sleeps.filter((sleep) => sleep.ms > longest);
  let removed = 0;
  for (const cut of cuts) {
    cut.before = removed;
    removed += cut.ms - longest;
  }
  function x(at) {
    const cut = cuts.findLast((each) => each.start < at);
    const skipped = cut ? cut.before + Math.min(1, (at - cut.start) / cut.ms) * (cut.ms - longest) : 0;
    return (WIDTH * (at - start - skipped)) / (end - start - removed);
  }
  return { x, start, end, isCut: cuts.length > 0 };
}

/** One path for each kind, with neighbours joined, however many segments there are. */
function outline(segments, x) {
  const bars = [];
  for (const { start, end } of segments) {
    const from = Math.min(x(start), WIDTH - 2);
    const to = Math.max(x(end), from + 2);
    const last = bars.at(-1);
    if (last && from >= last.from && from <= last.to) last.to = Math.max(last.to, to);
    else bars.push({ from, to });
  }
  return bars.map(({ from, to }) => `M${from.toFixed(1)} 0H${to.toFixed(1)}V1H${from.toFixed(1)}z`).join("");
}

const total = (segments, kind) => segments.reduce((sum, each) => sum + (each.kind === kind ? each.end - each.start : 0), 0);
const totals = (segments) => Object.entries(KINDS).filter(([, name]) => name).reverse().map(([kind, name]) => [kind, name, span(total(segments, kind))]);

/** Only what was measured: no saving in money is inferred. */
function Payoff({ ms, waiting: { wakeups, pollerChecks } }) {
  if (!ms) return null;
  const checks = pollerChecks ? ` Pollers made ${count(pollerChecks, "check")} in place of a model.` : "";
  const woken = wakeups ? ` It was woken ${wakeups === 1 ? "once" : count(wakeups, "time")}.` : "";
  return html`<small>${span(ms)} of waiting held no process and spent no tokens.${woken}${checks}</small>`;
}

export function Timeline({ members, journal, waiting }) {
  const heard = members.filter((run) => journal.lanes.has(run.id));
  const isOver = heard.every((run) => journal.lanes.get(run.id).ended);
  const now = Math.max(useNow(isOver ? 0 : 1000), journal.latest);
  const [shown, more] = useMembers(members, 12);
  const lanes = new Map(heard.map((run) => [run.id, segmentsOf(journal.lanes.get(run.id), now)]));
  const all = [...lanes.values()].flat();
  if (!all.length) return html`<${Loading} />`;
  const { x, start, end, isCut } = scaleOf(all);
  function lane(run) {
    const segments = lanes.get(run.id) ?? [];
    const said = totals(segments).map(([, name, time]) => `${name} ${time}`).join(", ");
    const path = (kind) => html`<path class=${kind} d=${outline(segments.filter((each) => each.kind === kind), x)} />`;
    return html`<span class="clipped">${nameOf(run)}</span>
      <svg viewBox="0 0 ${WIDTH} 1" preserveAspectRatio="none" role="img"><title>${said}</title>${Object.keys(KINDS).map(path)}</svg>`;
  }
  return html`<div class="timeline">
      ${shown.map(lane)}
      <p class="axis"><span>${clock(start)}</span>${isCut && html`<span>Long waits are drawn short</span>`}<span>${isOver ? clock(end) : "now"}</span></p>
    </div>
    ${more}
    <dl class="legend">
      ${totals(all).map(([kind, name, time]) => html`<div><dt><i class=${kind} />${name}</dt><dd>${time}</dd></div>`)}
      ${members.length > 1 && html`<div><dt>Summed over</dt><dd>${count(members.length, "run")}</dd></div>`}
    </dl>
    <${Payoff} ms=${total(all, "suspended")} waiting=${waiting} />`;
}
