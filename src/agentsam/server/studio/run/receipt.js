import { artifactRoute, path, save } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { html } from "../core/view.js";
import { asText, count, dollars, moment, number, shortHash, shortId, span } from "../core/words.js";
import { Button, Card, Empty, Facts, Loaded, Mark, Output, Status } from "../parts/basics.js";
import { Files } from "../parts/files.js";
import { Criteria } from "../review/checks.js";
import { Decisions } from "./life.js";

const code = (text) => text && html`<code>${text}</code>`;

function Summary({ run, receipt }) {
  const { work, usage, timing, metrics } = receipt;
  const calls = `${count(usage.modelCalls, "model call")}, ${count(usage.toolCalls, "tool call")}`;
  const download = html`<${Button} onClick=${() => save(`receipt-${shortId(run.id)}.json`, asText(receipt))}>Download JSON<//>`;
  const places = work && Object.entries(work.runtimes).map(([part, runtime]) => `${part} on ${runtime} (${work.isolation[part] ?? "unknown"})`);
  return html`<${Card} title=${receipt.terminal ? "Receipt" : "Draft receipt"} aside=${download}>
    <${Facts} of=${[
      ["Outcome", html`<${Status} run=${run} />`],
      ["Proof", work?.proof?.sentence],
      ["Objective", work && html`<p class="prose">${work.objective}</p>`],
      ["Workflow", !work && code(run.workflow)],
      ["Ended", timing.completedAt && `${moment(timing.completedAt)}, after ${span(timing.latencyMs)}`],
      ["Base", work?.base?.commit && html`${work.base.branch} ${code(shortHash(work.base.commit))}${work.base.uncommitted && ", with uncommitted changes"}`],
      ["Branch", code(work?.result.branch)],
      ["Tree", code(work?.result.tree)],
      ["Agent", work?.agent && `${work.agent}; ${work.revision} of ${count(work.maxRevisions, "revision")} used`],
      ["Isolation", places?.join("; ")],
      ["Spent", `${calls}; ${usage.costUsd === null ? "cost unknown" : dollars(usage.costUsd)}`],
      ["Waited", `${span(metrics.waiting.suspendedMs)} suspended, ${span(metrics.queue.waitMs)} queued`],
      ["Recoveries", metrics.effectiveness.recoveries || null],
      ["Journal", work?.journal && html`${number(work.journal.events)} events, SHA-256 ${code(work.journal.sha256)}`],
      ["Output", work?.result.output && html`<${Output} value=${work.result.output} />`],
    ]} />
  <//>`;
}

export function Receipt({ run, receipt }) {
  const { work, metrics } = receipt;
  const artifacts = useGet(path`runs/${run.id}/artifacts`, metrics.effectiveness.artifacts);
  const files = (found) =>
    found.length ? html`<${Files} files=${found.map((each) => ({ ...each, route: artifactRoute(each) }))} />` : html`<${Empty} title="It kept no files." />`;
  const caveat = (text) => html`<li class="line"><${Mark} tone="needs" /><span class="prose">${text}</span></li>`;
  return html`<${Summary} run=${run} receipt=${receipt} />
    ${work && html`<${Decisions} work=${work} />`}
    ${work?.caveats.length > 0 && html`<${Card} title="What was not proven"><ul class="rows tight">${work.caveats.map(caveat)}</ul><//>`}
    ${work && html`<${Criteria} criteria=${work.criteria} work=${work} />`}
    <${Card} title="Artifacts"><${Loaded} from=${artifacts}>${files}<//><//>`;
}
