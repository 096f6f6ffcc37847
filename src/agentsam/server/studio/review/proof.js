// What a review opens with: the verdict, what the person is asked, and the way to each line that bears on it.
import { html } from "../core/view.js";
import { count } from "../core/words.js";
import { Button, Card, Mark, useSome } from "../parts/basics.js";

const TONES = { info: "idle", warning: "needs", error: "bad", critical: "bad", witness: "good" };

const withCode = (text) => text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));
const placeOf = ({ path, line }) => (line ? `${path}:${line}` : path);

function rowOf({ category, location: { line, symbol } }, rows) {
  const name = symbol?.split(/::|[./]/).at(-1).replace(/\[.*/, "");
  const naming = name ? rows.filter((row) => row.text.includes(name)) : [];
  // A lost test's line is one of the old file.
  const lost = category === "integrity.test_lost" && naming.find((row) => row.kind === "removed");
  if (lost || !line) return lost || naming[0];
  return rows.find((row) => row.new === line) ?? rows.find((row) => row.old === line);
}

const Finding = ({ finding: { severity, category, message }, place, ...rest }) =>
  html`<div class="finding ${TONES[severity]}" ...${rest}>
    <${Mark} tone=${TONES[severity]} />
    <div>
      <p class="prose">${withCode(message)}</p>
      <p class="about"><span>${severity}</span>${category && html`<code>${category}</code>`}${place}</p>
    </div>
  </div>`;

/** Findings and witnesses as remarks. An edit to the exam, or anything else that is asked about, is pressing. */
export function remarksOf(findings, proof, concerns) {
  const keyOf = (finding) => JSON.stringify([finding.message, finding.location?.path, finding.location?.line]);
  const asked = new Set(concerns.map(keyOf));
  const witnesses = (proof?.witnesses ?? [])
    .filter(({ kind }) => kind === "test" || kind === "gate")
    .map(({ name, location }) => ({ severity: "witness", message: `${name} fails without this change and passes with it.`, location }));
  const distinct = new Map([...concerns, ...witnesses, ...findings].map((finding) => [keyOf(finding), finding]));
  return [...distinct].map(([key, finding]) => ({
    key,
    finding,
    path: finding.location?.path,
    line: finding.location?.line,
    isWitness: finding.severity === "witness",
    isPressing: asked.has(key) || (finding.category?.startsWith("integrity.") && finding.severity === "error") || false,
    rowIn: (rows) => rowOf(finding, rows),
    view: () => html`<${Finding} key=${key} finding=${finding} data-remark=${key} />`,
  }));
}

/** `reach(remark)` gives what brings it into view, if its file is in the change. */
function Remarks({ remarks, reach }) {
  const [shown, more] = useSome(remarks, 10);
  function row(remark) {
    const name = remark.path && html`<code>${placeOf(remark)}</code>`;
    const place = reach(remark) ? html`<${Button} class="plain place" onClick=${reach(remark)}>${name}<//>` : name;
    return html`<li key=${remark.key}><${Finding} finding=${remark.finding} place=${place} /></li>`;
  }
  return shown.length > 0 && html`<ul class="rows tight">${shown.map(row)}</ul>${more}`;
}

export function Findings({ remarks, reach }) {
  const others = remarks.filter((remark) => !remark.isPressing && !remark.isWitness);
  return others.length > 0 && html`<${Card} title=${count(others.length, "finding")}><${Remarks} remarks=${others} reach=${reach} /><//>`;
}

export function Proof({ version: { proof, summary }, wait, remarks, reach }) {
  const pressing = remarks.filter((remark) => remark.isPressing);
  if (!proof && !summary && !wait && !pressing.length) return null;
  const named = (words, tests) => tests?.length > 0 && html`<p class="quiet">${words}: ${tests.join(", ")}</p>`;
  const question = wait && (wait.request.action.protected.length ? "May the following stand?" : wait.request.summary);
  const placed = remarks.filter((remark) => remark.isWitness && reach(remark));
  const witness = (remark) => html`<${Button} class="plain place" onClick=${reach(remark)}><code>${placeOf(remark)}</code><//>`;
  return html`<${Card} title="The proof" class="proof"><div class="stack close">
    ${proof && html`<p class="sentence">${withCode(proof.sentence)}</p>`}
    ${placed.length > 0 && html`<p class="about"><span>Read the ${placed.length > 1 ? "witnesses" : "witness"}</span>${placed.map(witness)}</p>`}
    ${named("Flaky", proof?.flaky)}${named("Failed at the start too", proof?.oldFailures)}
    ${summary && html`<p class="prose"><span class="quiet">The agent says: </span>${summary}</p>`}
    ${question && html`<p class="prose"><span class="quiet">You are asked: </span><strong>${question}</strong></p>`}
    <${Remarks} remarks=${pressing} reach=${reach} />
  </div><//>`;
}
