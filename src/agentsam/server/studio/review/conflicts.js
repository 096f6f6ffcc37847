import { query } from "../core/api.js";
import { useAction, useGet } from "../core/hooks.js";
import { html } from "../core/view.js";
import { asText } from "../core/words.js";
import { FileDiff, useTexts } from "../diff/file.js";
import { conflictOf, decide } from "../parts/asks.js";
import { Badge, Button, Card, Loaded, Problem } from "../parts/basics.js";

const Disputed = ({ trees, file }) => html`<${FileDiff} file=${file} texts=${useTexts(trees, [file])} />`;

function Change({ base, tree, subject }) {
  const files = useGet(`diff/files${query({ base, tree })}`);
  const isDisputed = (file) => [file.path, file.oldPath].some((name) => `, ${subject}, `.includes(`, ${name}, `));
  return html`<${Loaded} from=${files}>
    ${(all) => all.filter(isDisputed).map((file) => html`<${Disputed} key=${file.path} trees=${{ base, tree }} file=${file} />`)}
  <//>`;
}

function Conflict({ conflict, wait, work }) {
  const { act, busy, error } = useAction();
  const { kind, subject, sides, winner, resolvedBy } = conflict;
  const summaryOf = (name) => work.evidence.find((each) => each.id === name)?.summary ?? name;
  const choose = (value) => () => act(() => decide(wait, "answer", { value }), "Decided.");
  const side = ({ nodes, value, evidence }, index) => html`<li class="side ${index === winner ? "stands" : ""}">
    <div class="line">
      <h3 class="grow">${nodes.join(", ")}</h3>
      ${index === winner && html`<${Badge} tone="good">Stands, by ${resolvedBy === "person" ? "a person's choice" : "evidence"}<//>`}
    </div>
    ${kind === "change"
      ? value.trees.map((tree) => html`<${Change} key=${tree} base=${work.result.startTree} tree=${tree} subject=${subject} />`)
      : html`<p class="prose">${asText(value)}</p>`}
    <p class="about">${evidence.length ? `Evidence: ${evidence.map(summaryOf).join("; ")}` : "No evidence"}</p>
    ${wait && html`<div><${Button} scope="approve" disabled=${busy} onClick=${choose(index + 1)}>Keep this side<//></div>`}
  </li>`;
  const aside = winner === null && html`<${Badge} tone="needs">${resolvedBy === "agent" ? "Given to the agent" : "Not resolved"}<//>`;
  return html`<${Card} title="Conflict over ${subject}" aside=${aside} class=${wait ? "calling" : ""}>
    <ul class="sides">${sides.map(side)}</ul>
    ${wait && kind === "change" &&
    html`<p class="line wrapping either">
      <span class="quiet grow">A choice settles only what conflicts. The rest of both sides stays.</span>
      ${work.agent && html`<${Button} scope="approve" disabled=${busy} onClick=${choose("agent")}>Let the agent combine them<//>`}
    </p>`}
    <${Problem} error=${error} />
  <//>`;
}

export function Conflicts({ work, waits }) {
  return work.conflicts.map((conflict) => {
    const wait = waits.find((each) => conflictOf(each) === conflict.id);
    return html`<${Conflict} key=${conflict.id} conflict=${conflict} wait=${wait} work=${work} />`;
  });
}
