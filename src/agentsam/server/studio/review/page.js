// One version of a task's work at a time: its diff, checks and findings, and the decision on it.
import { query } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { html, useEffect, useState } from "../core/view.js";
import { count, shortHash } from "../core/words.js";
import { isReview } from "../parts/asks.js";
import { Button, Card, Empty, Loaded, Notice, Output, useSome } from "../parts/basics.js";
import { attemptKey } from "../run/journal.js";
import { Criteria, OtherEvidence, Screenshot } from "./checks.js";
import { Conflicts } from "./conflicts.js";
import { Decision, Ledger } from "./decision.js";
import { Finding, Patch } from "./diff.js";

const ROOT = "work";
const RESULT = "result";

/** Oldest first. Each has a `tree`, and a `wait` if a person is asked about it. */
function versionsOf(work, attempts, waits) {
  const versions = new Map(attempts.map((attempt) => [attempt.key, attempt]));
  for (const wait of waits.filter(isReview)) {
    const { node, revision, tree, output } = wait.request.action;
    const key = attemptKey({ node, revision });
    const judged = versions.get(key)?.tree === tree ? versions.get(key) : { criteria: [], findings: [] };
    if (!versions.get(key)?.wait) versions.set(key, { ...judged, key, node, revision, tree, output, wait });
  }
  const { tree, output, startTree } = work.result;
  const whole = { criteria: work.criteria, findings: work.openFindings };
  const last = [...versions.values()].at(-1);
  if (last?.node === ROOT && last.tree === tree && last.revision >= work.nodes[ROOT].revision) {
    versions.set(last.key, { output, ...last, ...whole });
  } else {
    versions.set(RESULT, { key: RESULT, tree: tree ?? startTree, output, ...whole });
  }
  return [...versions.values()];
}

function nameOf({ key, node, revision }) {
  if (key === RESULT) return "The work as it stands";
  const attempt = revision ? `Revision ${revision}` : "First attempt";
  return node === ROOT ? attempt : `${node}: ${attempt.toLowerCase()}`;
}

function findingsOf(version, work) {
  const given = work.feedback.filter(
    ({ tree, revision }) => (tree ?? version.tree) === version.tree && (version.node !== ROOT || (revision ?? version.revision) === version.revision),
  );
  const all = [...version.findings, ...(version.wait?.request.action.protected ?? []), ...given.flatMap((each) => each.findings)];
  return [...new Map(all.map((each) => [JSON.stringify([each.message, each.location]), each])).values()];
}

/** A node's own criteria, and whatever else in the task was judged on the same tree. */
function criteriaOf(version, work) {
  if (version.node === ROOT || version.key === RESULT) return version.criteria;
  const proofs = new Set(work.evidence.filter((each) => each.tree === version.tree).map((each) => each.id));
  const others = work.criteria.filter((each) => each.node !== version.node && each.evidence.some((id) => proofs.has(id)));
  return [...others, ...version.criteria.map((each) => ({ ...each, node: version.node }))];
}

function Findings({ findings }) {
  const [shown, more] = useSome(findings, 10);
  if (!shown.length) return null;
  return html`<${Card} title=${count(findings.length, "finding")}>
    <ul class="rows">${shown.map((finding) => html`<li><${Finding} finding=${finding} withPlace /></li>`)}</ul>${more}
  <//>`;
}

function Screenshots({ work, tree }) {
  const taken = work.evidence.filter((each) => each.kind === "screenshot" && each.ref);
  const fitting = taken.filter((each) => each.data?.moment === "before" || (each.tree ?? tree) === tree);
  const [shown, more] = useSome([...Map.groupBy(fitting, (each) => String(each.data?.size)).values()].flat(), 8);
  if (!shown.length) return null;
  return html`<${Card} title="Screenshots">
    <div class="pictures">${shown.map((each) => html`<${Screenshot} key=${each.id} evidence=${each} />`)}</div>${more}
  <//>`;
}

/** Without the children that were attached from outside, which are reviewed on their own pages. */
const ownIds = (run) => [run.id, ...run.children.filter((child) => child.relationship !== "attached").flatMap(ownIds)];

export function Review({ run, receipt: { work }, members, journal, options }) {
  const own = new Set(ownIds(members[0]));
  const waits = run.waits.filter((wait) => own.has(wait.runId));
  const attempts = [...journal.attempts.values()].filter((attempt) => own.has(attempt.runId));
  const versions = versionsOf(work, attempts, waits);
  const asked = versions.find((each) => each.wait?.id === options.wait && each.wait) ?? versions.find((each) => each.wait);
  const [chosen, choose] = useState(null);
  const [baseKey, setBase] = useState("");
  const [note, setNote] = useState("");
  const [decided, setDecided] = useState(null);
  const version = versions.find((each) => each.key === chosen) ?? asked ?? versions.at(-1);
  const wait = version.wait?.id === decided ? undefined : version.wait;
  const base = versions.find((each) => each.key === baseKey && each !== version);
  const diff = useGet(`diff${query({ base: base?.tree ?? work.result.startTree, tree: version.tree })}`);

  // Work that asks for a decision stays on screen until the reader moves on, whatever the run does.
  useEffect(() => void (wait && choose(version.key)), [wait?.id]);
  function onDecided() {
    if (!wait) return;
    setDecided(wait.id);
    choose(null);
    setBase("");
  }
  function quote(place) {
    setNote(`${note}${note && !note.endsWith("\n") ? "\n" : ""}${place}: `);
    document.querySelector("textarea[name=note]").focus();
  }

  const criteria = criteriaOf(version, work);
  const findings = findingsOf(version, work);
  const isElsewhere = asked && asked !== version && asked.wait.id !== decided;
  const held = (!wait && isElsewhere && "The decision is asked for another version.") || (wait && !diff.data && "The change is not on screen yet.");
  const option = (each) => html`<option value=${each.key}>${nameOf(each)}</option>`;
  const patch = ({ patch: text, changes }) =>
    html`<${Patch} key="${version.tree}/${base?.tree}" text=${text} changes=${changes} findings=${findings} onLine=${quote} />`;
  const isUntouched = versions.length === 1 && version.tree === work.result.startTree && version.key === RESULT;
  const hasOutput = version.output !== null && version.output !== undefined && version.output !== "";
  return html`${isElsewhere &&
    html`<${Notice} tone="needs">
      <div class="line wrapping">
        <span class="grow">${nameOf(asked)} awaits a decision. You are looking at another version.</span>
        <${Button} onClick=${() => choose(asked.key)}>Show it<//>
      </div>
    <//>`}
    <${Conflicts} work=${work} waits=${waits} />
    <div class="with-side late review">
      <div class="stack">
        <${Card} title="The change" aside=${html`<small>Tree <code>${shortHash(version.tree)}</code></small>`}>
          ${versions.length > 1 &&
          html`<div class="toolbar">
            <label class="line">Show<select value=${version.key} onChange=${(e) => choose(e.target.value)}>${versions.map(option)}</select></label>
            <label class="line">Compared with<select value=${base?.key ?? ""} onChange=${(e) => setBase(e.target.value)}>
              <option value="">The starting tree</option>${versions.filter((each) => each !== version).map(option)}
            </select></label>
          </div>`}
          ${isUntouched ? html`<${Empty} title=${work.draft ? "No file has changed yet." : "No file changed."} />` : html`<${Loaded} from=${diff}>${patch}<//>`}
        <//>
        <${Screenshots} work=${work} tree=${version.tree} />
        <${Criteria} key=${version.key} criteria=${criteria} work=${work} />
        <${OtherEvidence} criteria=${criteria} work=${work} tree=${version.tree} />
        ${hasOutput && html`<${Card} title="What the work reported"><${Output} value=${version.output} /><//>`}
      </div>
      <div class="stack">
        <${Decision} work=${work} wait=${wait} tree=${diff.data?.tree ?? version.tree} held=${held} note=${note} setNote=${setNote} onDecided=${onDecided} />
        <${Findings} findings=${findings} />
        <${Ledger} runId=${run.id} />
      </div>
    </div>`;
}
