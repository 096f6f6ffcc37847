import { html } from "../core/view.js";
import { count, dollars, moment, number } from "../core/words.js";
import { Card, Facts, Mark, Meter, useSome } from "../parts/basics.js";
import { Team } from "./team.js";
import { Timeline } from "./timeline.js";
import { Waits } from "./waits.js";

const LINES = {
  pending: ["idle", "To do"],
  running: ["busy", "Under way"],
  review: ["busy", "Being checked", true],
  waiting: ["asleep", "Waiting", true],
  approval: ["needs", "Needs approval", true],
  completed: ["good", "Done"],
  failed: ["bad", "Failed"],
  cancelled: ["off", "Cancelled"],
};

function Progress({ progress: { current, total } }) {
  return html`<p class="progress">
    <${Meter} label="Progress" value=${current} max=${total} /><span>${number(current)} of ${number(total)}</span>
  </p>`;
}

function Checklist({ state }) {
  const [shown, more] = useSome(Object.entries(state.nodes), 40);
  const parents = new Set(Object.values(state.nodes).map((node) => node.parent));
  const depths = new Map();
  function line([key, node]) {
    const depth = (depths.get(node.parent) ?? -1) + 1;
    depths.set(key, depth);
    const [tone, words, isSaid] = LINES[node.status] ?? ["idle", node.status];
    const isLeaf = !parents.has(key);
    const notes = [node.revision > 0 && `Revision ${node.revision}`, isLeaf && isSaid && words, isLeaf && node.status === "failed" && node.error];
    return html`<li key=${key} class=${node.status} style=${{ "--depth": depth }}>
      <${Mark} tone=${tone} label=${words} />
      <div><span class="clipped">${node.label}</span><small class="clipped">${notes.filter(Boolean).join(" · ")}</small></div>
    </li>`;
  }
  return html`<${Card} title="Checklist">
    <${Progress} progress=${state.progress} /><ol class="checklist">${shown.map(line)}</ol>${more}
  <//>`;
}

function Points({ progress }) {
  return html`<${Card} title="Progress">
    ${progress.total ? html`<${Progress} progress=${progress} />` : html`<p class="quiet">${count(progress.current, "step")} done. It reports no total.</p>`}
  <//>`;
}

function Budget({ run, receipt: { usage, limits, work } }) {
  function used(label, value, max, say = number) {
    if (max === undefined || value === null) return [label, say(value)];
    return [label, html`${say(value)} of ${say(max)}<${Meter} label=${label} value=${value} max=${max} />`];
  }
  const tokens = usage.inputTokens + usage.outputTokens;
  return html`<${Card} title="Budget used">
    <${Facts} class="facts sums" of=${[
      used("Cost", usage.costUsd, limits.maxCost, dollars),
      used("Model calls", usage.modelCalls, limits.maxModelCalls),
      used("Tool calls", usage.toolCalls, limits.maxToolCalls),
      usage.embeddingCalls > 0 && used("Embedding calls", usage.embeddingCalls, limits.maxEmbeddingCalls),
      tokens > 0 && ["Tokens", number(tokens)],
      work?.agent && used("Revisions", work.revision, work.maxRevisions),
      run.deadlineAt && ["Deadline", moment(run.deadlineAt)],
    ]} />
  <//>`;
}

export function Overview({ run, state, receipt, members, journal }) {
  return html`<${Waits} run=${run} members=${members} />
    <div class="with-side">
      <div class="stack">
        ${state ? html`<${Checklist} state=${state} />` : html`<${Points} progress=${receipt.progress} />`}
        <${Budget} run=${run} receipt=${receipt} />
      </div>
      <div class="stack">
        <${Team} members=${members} journal=${journal} />
        <${Card} title="Timeline">
          <div class="stack"><${Timeline} members=${members} journal=${journal} waiting=${receipt.metrics.waiting} /></div>
        <//>
      </div>
    </div>`;
}
