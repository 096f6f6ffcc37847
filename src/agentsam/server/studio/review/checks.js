// Criteria with their evidence. Hard gates stand apart from the score, which overrides none.
import { artifactRoute } from "../core/api.js";
import { html } from "../core/view.js";
import { shortHash, span } from "../core/words.js";
import { Badge, Card, Fold, Mark, Meter, Output, useSome } from "../parts/basics.js";
import { Picture, Text } from "../parts/files.js";

const RESULTS = { pass: ["good", "Passed"], fail: ["bad", "Failed"] };
const resultOf = (status) => RESULTS[status] ?? ["idle", "Not evaluated"];
const routeOf = (evidence) => artifactRoute({ runId: evidence.runId, name: evidence.ref });

export const Screenshot = ({ evidence }) =>
  html`<${Picture} file=${{ route: routeOf(evidence), name: evidence.summary, mediaType: "image/png" }} />`;

function Evidence({ evidence }) {
  const { summary, tree, ref, kind, data } = evidence;
  if (kind === "screenshot") return html`<p class="about">Screenshot: ${summary}</p>`;
  const whole = () => html`<${Text} route=${routeOf(evidence)} />`;
  const shown = data?.output ?? data?.note;
  return html`<div class="evidence">
    <p class="about">
      <span>${summary}</span>${data?.durationMs > 0 && html`<span>${span(data.durationMs)}</span>`}
      ${tree && html`<span>Tree <code>${shortHash(tree)}</code></span>`}
    </p>
    ${shown && html`<${Output} value=${shown} />`}
    ${ref && html`<${Fold} summary="The whole output">${whole}<//>`}
  </div>`;
}

function Criterion({ criterion, evidence }) {
  const { id, node, description, status, summary, type, weight } = criterion;
  const [tone, words] = type === "human" && status === "unevaluated" ? ["needs", "No person has decided"] : resultOf(status);
  const cited = criterion.evidence.map((name) => evidence.get(name)).filter(Boolean);
  const atStart = !node && type === "command" && evidence.get(`start/${id}`);
  const title = html`<${Mark} tone=${tone} label=${words} />
    <span class="grow">${node && `${node}: `}${description}<small>${(summary !== description && summary) || words}</small></span>
    ${type === "review" && html`<span class="tag">Opinion</span>`}${weight > 0 && html`<span class="tag">Weight ${weight}</span>`}`;
  if (!cited.length) return html`<li class="line">${title}</li>`;
  const inside = () => html`${cited.map((each) => html`<${Evidence} evidence=${each} />`)}
    ${atStart && html`<${Fold} summary="${resultOf(atStart.status)[1]} on the starting tree">${() => html`<${Evidence} evidence=${atStart} />`}<//>`}`;
  return html`<li><${Fold} key=${status} summary=${title} open=${status === "fail" && criterion.required}>${inside}<//></li>`;
}

function List({ criteria, evidence }) {
  const failedFirst = () => criteria.toSorted((a, b) => (b.status === "fail") - (a.status === "fail"));
  const [shown, more] = useSome(criteria.length > 20 ? failedFirst() : criteria, 20);
  const row = (each) => html`<${Criterion} key="${each.node}/${each.id}" criterion=${each} evidence=${evidence} />`;
  return html`<ul class="rows criteria">${shown.map(row)}</ul>${more}`;
}

/** What the harness saw of this tree, although no criterion cites it. */
export function OtherEvidence({ criteria, work, tree }) {
  const cited = new Set(criteria.flatMap((each) => each.evidence));
  const isOther = (each) => each.tree === tree && each.kind !== "screenshot" && !cited.has(each.id);
  const [shown, more] = useSome(work.evidence.filter(isOther), 10);
  function row(each) {
    const [tone, words] = resultOf(each.status);
    const title = html`<${Mark} tone=${tone} label=${words} /><span class="grow">${each.summary}</span>`;
    return html`<li key=${each.id}><${Fold} summary=${title}>${() => html`<${Evidence} evidence=${each} />`}<//></li>`;
  }
  if (!shown.length) return null;
  return html`<${Card} title="Other evidence"><ul class="rows criteria">${shown.map(row)}</ul>${more}<//>`;
}

export function Criteria({ criteria, work }) {
  const evidence = new Map(work.evidence.map((each) => [each.id, each]));
  const hard = criteria.filter((each) => each.required);
  const soft = criteria.filter((each) => !each.required);
  const having = (status) => hard.filter((each) => each.status === status).length;
  const tone = having("fail") ? "bad" : having("unevaluated") ? "idle" : "good";
  const weight = (some) => some.reduce((sum, each) => sum + ((!each.node && each.weight) || 0), 0);
  const score = weight(criteria.filter((each) => each.status === "pass")) / weight(criteria);
  const isScored = !Number.isNaN(score);
  return html`${hard.length > 0 &&
    html`<${Card} title="Hard gates" aside=${html`<${Badge} tone=${tone}>${having("pass")} of ${hard.length} pass<//>`}>
      <${List} criteria=${hard} evidence=${evidence} />
    <//>`}
    ${(isScored || soft.length > 0) &&
    html`<${Card} title="Advisory" aside=${html`<small>Overrides no gate</small>`}>
      ${isScored && html`<p class="progress"><${Meter} label="Score" value=${score} max=${1} /><span>Score ${score.toFixed(2)}</span></p>`}
      <${List} criteria=${soft} evidence=${evidence} />
    <//>`}`;
}
