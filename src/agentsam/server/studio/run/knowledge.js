// What retrieval gave a run, and whether its agents went on to use it.
import { path } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { html } from "../core/view.js";
import { bytes, count, number } from "../core/words.js";
import { Card, Empty, Facts, Figures, Fold, Loaded, Notice, Output, useSome } from "../parts/basics.js";
import { typeOf } from "./journal.js";

const UNSEEN = "Not seen";
const share = (files) => (files ? `${files.inPacket} of ${files.total}` : UNSEEN);

function Retrieval({ receipt, open, uses }) {
  const summary = html`<span class="clipped grow">${receipt.query}</span><small>${count(receipt.selected, "excerpt")}, ${bytes(receipt.bytesInjected)}</small>`;
  const excerpt = (ref) => html`<li class="line"><code class="grow">${ref}</code>${uses(ref.slice(0, ref.lastIndexOf(":")))}</li>`;
  const inside = () => html`<div class="stack">
    ${receipt.warnings.map((warning) => html`<${Notice} tone="needs">${warning}<//>`)}
    <ul class="rows tight">${receipt.evidenceRefs.map(excerpt)}</ul>
    <${Facts} of=${[
      ["Outcome", receipt.outcome],
      ["Generation", receipt.generationId && html`<code>${receipt.generationId}</code>`],
      ["Lanes", receipt.lanes.join(", ")],
      ["Question", html`<${Output} value=${receipt.query} />`],
    ]} />
  </div>`;
  return html`<li><${Fold} summary=${summary} open=${open}>${inside}<//></li>`;
}

function Payoff({ measured, finishes }) {
  const [shown, more] = useSome(measured.retrievals, 20);
  if (!shown.length) return html`<div class="card"><${Empty} title="Nothing was retrieved for this run." /></div>`;
  const filesOf = (kind) => new Set(finishes.flatMap((event) => event.evidence[kind] ?? []));
  const [read, changed] = [filesOf("filesRead"), filesOf("filesChanged")];
  const uses = (file) => html`${read.has(file) && html`<span class="tag">Read</span>`}${changed.has(file) && html`<span class="tag">Changed</span>`}`;
  const missed = [...new Set([measured.filesRead, measured.filesChanged].flatMap((files) => files?.notInPacket ?? []))];
  return html`<${Card} title="Was it used?">
      <${Figures} of=${[
        ["Changed files that it had offered", share(measured.filesChanged)],
        ["Read files that it had offered", share(measured.filesRead)],
        ["Searches the agent still made", measured.fallbackSearches ?? UNSEEN],
        [`Injected, in ${count(measured.selected, "excerpt")}`, bytes(measured.bytesInjected)],
      ]} />
    <//>
    <div class="with-side late">
      <${Card} title="What was retrieved">
        <ol class="rows">${shown.map((receipt, index) => html`<${Retrieval} key=${index} receipt=${receipt} open=${!index} uses=${uses} />`)}</ol>
        ${more}
      <//>
      <div class="stack">
        ${missed.length > 0 &&
        html`<${Card} title="Used, but not offered"><ul class="rows tight">${missed.map((file) => html`<li><code>${file}</code></li>`)}</ul><//>`}
        <${Card} title="What it cost">
          <${Facts} class="facts sums" of=${[
            ["Files parsed", number(measured.filesParsed)],
            ["Cache hits", number(measured.cacheHits)],
            ["Embedding calls", number(measured.embeddingCalls)],
            ["Embedding cache hits", number(measured.embeddingCacheHits)],
          ]} />
        <//>
      </div>
    </div>`;
}

export function Retrieved({ run, receipt, journal }) {
  const finishes = journal.events.filter((event) => typeOf(event) === "agent.finished");
  const measured = useGet(path`runs/${run.id}/knowledge`, finishes.length + receipt.retrievals.length);
  return html`<${Loaded} from=${measured}>${(data) => html`<${Payoff} measured=${data} finishes=${finishes} />`}<//>`;
}
