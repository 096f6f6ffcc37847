import { useStudio, useTitle } from "../core/hooks.js";
import { runLink } from "../core/routes.js";
import { html } from "../core/view.js";
import { shortId } from "../core/words.js";
import { Approval } from "../parts/asks.js";
import { Badge, Card, Empty, Loaded, Steady, Table } from "../parts/basics.js";
import { Patch } from "../diff/patch.js";

const result = ({ ok, detail }) => html`<${Badge} tone=${ok ? "good" : "bad"}>${ok ? "Passes" : "Fails"}<//><p class="about">${detail}</p>`;
const CASE = {
  Case: (each) => html`${each.name}<p class="about">${each.why}</p>`,
  Current: (each) => result(each.current),
  Candidate: (each) => result(each.candidate),
};

function Promotion({ waitId, runId, createdAt, summary, entry, cases, diff }) {
  const wait = { id: waitId, runId, createdAt, request: { summary } };
  const place = html`<a href=${runLink(runId)}>Run ${shortId(runId)}</a>`;
  return html`<${Card} title=${entry}>
    <div class="stack">
      <ul><${Approval} wait=${wait} place=${place} isPromotion /></ul>
      <${Table} label="The cases of ${entry}" rows=${cases} columns=${CASE} />
      <${Patch} text=${diff} />
    </div>
  <//>`;
}

export function Promotions() {
  const { inbox } = useStudio();
  useTitle("Promotions");
  function list({ promotions }) {
    if (promotions.length) return promotions.map((each) => html`<${Promotion} key=${each.waitId} ...${each} />`);
    return html`<div class="card"><${Empty} title="No promotion awaits approval.">
      <code>agentsam feedback promote</code> tries a changed skill, cookbook or preset against fixtures and earlier
      failures, and then asks here.
    <//></div>`;
  }
  return html`<div class="heading"><h1>Promotions</h1></div>
    <${Steady} keys=${inbox.data?.promotions.map((each) => each.waitId) ?? []}><${Loaded} from=${inbox}>${list}<//><//>`;
}
