import { query } from "../core/api.js";
import { useAction, useGet } from "../core/hooks.js";
import { html } from "../core/view.js";
import { asText } from "../core/words.js";
import { conflictOf, decide } from "../parts/asks.js";
import { Badge, Button, Card, Loaded, Problem } from "../parts/basics.js";
import { Patch } from "./diff.js";

function Change({ base, tree, subject }) {
  const diff = useGet(`diff${query({ base, tree })}`);
  const only = (file) => `, ${subject}, `.includes(`, ${file}, `);
  return html`<${Loaded} from=${diff}>${(d) => html`<${Patch} text=${d.patch} changes=${d.changes} only=${only} />`}<//>`;
}

function Conflict({ conflict, wait, work }) {
  const { act, busy, error } = useAction();
  const { kind, subject, sides, winner, resolvedBy } = conflict;
  const summaryOf = (name) => work.evidence.find((each) => each.id === name)?.summary ?? name;
  const choose = (index) => () => act(() => decide(wait, "answer", { value: index + 1 }), "Decided.");
  const side = ({ nodes, value, evidence }, index) => html`<li class="side ${index === winner ? "stands" : ""}">
    <div class="line">
      <h3 class="grow">${nodes.join(", ")}</h3>
      ${index === winner && html`<${Badge} tone="good">Stands, by ${resolvedBy === "person" ? "a person's choice" : "evidence"}<//>`}
    </div>
    ${kind === "change"
      ? value.trees.map((tree) => html`<${Change} key=${tree} base=${work.result.startTree} tree=${tree} subject=${subject} />`)
      : html`<p class="prose">${asText(value)}</p>`}
    <p class="about">${evidence.length ? `Evidence: ${evidence.map(summaryOf).join("; ")}` : "No evidence"}</p>
    ${wait && html`<div><${Button} scope="approve" disabled=${busy} onClick=${choose(index)}>Keep this side<//></div>`}
  </li>`;
  const aside = winner === null && html`<${Badge} tone="needs">Not resolved<//>`;
  return html`<${Card} title="Conflict over ${subject}" aside=${aside} class=${wait ? "calling" : ""}>
    <ul class="sides">${sides.map(side)}</ul>
    <${Problem} error=${error} />
  <//>`;
}

export function Conflicts({ work, waits }) {
  return work.conflicts.map((conflict) => {
    const wait = waits.find((each) => conflictOf(each) === conflict.id);
    return html`<${Conflict} key=${conflict.id} conflict=${conflict} wait=${wait} work=${work} />`;
  });
}
