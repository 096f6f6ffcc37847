import { path, post, query, request } from "../core/api.js";
import { useAction, useGet, useNow, useTitle } from "../core/hooks.js";
import { go } from "../core/routes.js";
import { html, useEffect, useState } from "../core/view.js";
import { bytes, count, number } from "../core/words.js";
import { Badge, Button, Card, Empty, Figures, Fold, Loaded, Notice, Output, Problem, Table, When, submitting, useSome } from "../parts/basics.js";
import { Excerpt } from "../diff/lines.js";

// Files are edited without any run moving.
const REFRESH_MS = 4000;

function Results({ found: { evidence, receipt } }) {
  if (!evidence.length) return html`<${Empty} title="Nothing matches.">Try a name from the code, or other words.<//>`;
  const result = (item) => html`<li class="file">
    <div class="file-name"><code class="grow">${item.path}</code><small>${item.reason} · ${item.lane}</small></div>
    <${Excerpt} text=${item.text} path=${item.path} from=${item.startLine} />
  </li>`;
  return html`<div class="stack">
    <p class="quiet" role="status">${count(evidence.length, "excerpt")}, ${bytes(receipt.bytesInjected)}, best first.</p>
    ${receipt.warnings.map((warning) => html`<${Notice} tone="needs">${warning}<//>`)}
    <ol class="stack">${evidence.map(result)}</ol>
  </div>`;
}

function Search({ q, onSearched }) {
  const found = useGet(q ? `knowledge/retrieval${query({ q })}` : null);
  useEffect(() => void (found.data && onSearched()), [found.data]);
  const ask = (form) => (form.q.trim() === q ? found.reload() : go(`#/knowledge${query({ q: form.q.trim() })}`));
  return html`<${Card} title="Search">
    <div class="stack">
      <form class="toolbar flush" role="search" onSubmit=${submitting(ask)}>
        <input key=${q} class="grow" type="search" name="q" aria-label="Question" defaultValue=${q} required
          placeholder="Ask as an agent would: how are routes registered?" />
        <button class="primary">Search</button>
      </form>
      ${q && html`<${Loaded} from=${found}>${(data) => html`<${Results} found=${data} />`}<//>`}
    </div>
  <//>`;
}

function Freshness({ freshness }) {
  const stale = ["added", "changed", "removed"].flatMap((how) => freshness[how].map((name) => [name, how]));
  const [shown, more] = useSome(stale, 10);
  if (!freshness.generationId) return html`<${Empty} title="The working tree is not indexed yet.">A run indexes its own snapshot. Update the index to search it.<//>`;
  if (freshness.fresh) return html`<p><${Badge} tone="good">The index matches the working tree<//></p>`;
  return html`<p><${Badge} tone="needs">${count(stale.length, "file")} changed since it was indexed<//></p>
    <ul class="rows tight">${shown.map(([name, how]) => html`<li class="line"><code class="grow">${name}</code><small>${how}</small></li>`)}</ul>
    ${more}`;
}

const GENERATION = {
  Generation: (g) => html`<code>${g.generationId.slice(0, 14)}</code> ${g.active && html`<span class="tag">In use</span>`}`,
  Files: (g) => number(g.files),
  Published: (g) => html`<${When} at=${g.createdAt} />`,
};

function Memory({ note: { kind, text } }) {
  if (kind === "note") return html`<p class="prose grow">${text}</p>`;
  const [first, ...rest] = text.split("\n");
  const summary = html`<span class="tag">Run</span><span class="clipped">${first}</span>`;
  return html`<${Fold} class="grow" summary=${summary}>${() => html`<${Output} value=${rest.join("\n")} />`}<//>`;
}

function Notes({ notes, onChange }) {
  const { act, busy, error } = useAction();
  const [shown, more] = useSome(notes, 10);
  const add = ({ text }, form) => act(() => post("knowledge/notes", { text }).then(() => form.reset()).then(onChange), "Noted.");
  const remove = (note) => () =>
    confirm("Remove this note?") && act(() => request(path`knowledge/notes/${note.id}`, { method: "DELETE" }).then(onChange), "Removed.");
  const row = (note) => html`<li key=${note.id} class="line">
    <${Memory} note=${note} />
    <${Button} scope="approve" class="plain" onClick=${remove(note)}>Remove<//>
  </li>`;
  return html`<form class="toolbar flush" onSubmit=${submitting(add)}>
      <input class="grow" name="text" aria-label="Note" placeholder="Something that agents should know" autocomplete="off" required />
      <${Button} scope="approve" type="submit" disabled=${busy}>Add<//>
    </form>
    <${Problem} error=${error} />
    <ul class="rows">${shown.map(row)}</ul>${more}`;
}

export function Knowledge({ options: { q = "" } }) {
  const [version, setVersion] = useState(0);
  const refresh = () => setVersion((n) => n + 1);
  const { act, busy, error } = useAction();
  const status = useGet("knowledge/status", version);
  const now = useNow(REFRESH_MS);
  const freshness = useGet("knowledge/freshness", `${version}/${document.hidden || Math.floor(now / REFRESH_MS)}`);
  const generations = useGet("knowledge/generations", version);
  const notes = useGet("knowledge/notes", version);
  useTitle("Knowledge");
  const figures = (s) => html`<${Figures} of=${[
    ["Files indexed", number(s.files)],
    ["On disk", bytes(s.bytesOnDisk)],
    ["Accepted runs remembered", number(s.acceptedRuns)],
    ["Lanes", html`<span class="small">${s.lanes.join(", ")}</span>`],
  ]} />`;
  const listed = (rows) =>
    rows.length ? html`<${Table} label="Generations" rows=${rows} columns=${GENERATION} />` : html`<${Empty} title="None is published." />`;
  const index = () => act(() => post("knowledge/index").then(refresh), "The index is up to date.");
  return html`<div class="heading">
      <h1>Knowledge</h1>
      <${Button} scope="operate" disabled=${busy} onClick=${index}>${busy ? "Indexing…" : "Update the index"}<//>
    </div>
    <${Problem} error=${error} />
    <div class="card"><${Loaded} from=${status}>${figures}<//></div>
    <${Search} q=${q} onSearched=${refresh} />
    <div class="halves">
      <${Card} title="Freshness"><${Loaded} from=${freshness}>${(data) => html`<${Freshness} freshness=${data} />`}<//><//>
      <${Card} title="Generations"><${Loaded} from=${generations}>${listed}<//><//>
    </div>
    <${Card} title="Notes and accepted runs"><${Loaded} from=${notes}>${(data) => html`<${Notes} notes=${data} onChange=${refresh} />`}<//><//>`;
}
