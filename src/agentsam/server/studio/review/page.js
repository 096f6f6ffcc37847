// One version of a task's work at a time: its proof, diff and checks, and the decision on it.
import { query } from "../core/api.js";
import { useGet } from "../core/hooks.js";
import { html, useEffect, useState } from "../core/view.js";
import { shortHash } from "../core/words.js";
import { Change } from "../diff/change.js";
import { Button, Card, Empty, Loaded, Notice, Output, useSome } from "../parts/basics.js";
import { Criteria, OtherEvidence, Screenshot } from "./checks.js";
import { sentRemarks, useDrafts } from "./comments.js";
import { Conflicts } from "./conflicts.js";
import { Decision, Ledger } from "./decision.js";
import { Findings, Proof, remarksOf } from "./proof.js";
import { RESULT, criteriaOf, findingsOf, nameOf, partsOf, rivalsOf, versionsOf } from "./versions.js";

const MOST_TESTS = 20;

function Screenshots({ work, tree }) {
  const taken = work.evidence.filter((each) => each.kind === "screenshot" && each.ref);
  const fitting = taken.filter((each) => each.data?.moment === "before" || (each.tree ?? tree) === tree);
  const [shown, more] = useSome([...Map.groupBy(fitting, (each) => String(each.data?.size)).values()].flat(), 8);
  if (!shown.length) return null;
  return html`<${Card} title="Screenshots">
    <div class="pictures">${shown.map((each) => html`<${Screenshot} key=${each.id} evidence=${each} />`)}</div>${more}
  <//>`;
}

function TaskReview(view) {
  const { run, receipt: { work }, options } = view;
  const { waits, judged } = partsOf(view);
  const versions = versionsOf(work, judged, waits);
  const [chosen, choose] = useState(null);
  const [baseKey, setBase] = useState("");
  const [decided, setDecided] = useState(null);
  const [wanted, want] = useState(null);
  const drafts = useDrafts(run.id);
  const asking = versions.filter((each) => each.wait && each.wait.id !== decided);
  const asked = asking.find((each) => each.wait.id === options.wait) ?? asking[0];
  const version = versions.find((each) => each.key === chosen) ?? asked ?? versions.at(-1);
  const wait = asking.includes(version) ? version.wait : undefined;
  const others = [...versions.filter((each) => each !== version), ...rivalsOf(view)];
  const base = others.find((each) => each.key === baseKey);

  const found = remarksOf(findingsOf(version, work), version.proof, version.wait?.request.action.protected ?? []);
  const tests = [...new Set(found.map((remark) => remark.path))].slice(0, MOST_TESTS);
  const trees = { base: base?.tree ?? work.result.startTree, tree: version.tree };
  const files = useGet(`diff/files${query({ ...trees, test: tests })}`);
  const paths = new Set(files.data?.flatMap((file) => [file.path, file.oldPath]));
  const reach = (remark) => paths.has(remark.path) && (() => want({ ...remark }));

  // Work that asks for a decision stays on screen until the reader moves on, whatever the run does.
  useEffect(() => void (wait && choose(version.key)), [wait?.id]);
  function onDecided() {
    setDecided(wait.id);
    choose(null);
    setBase("");
  }

  // Comments stand on the version that they were made on, and on the one that answers them.
  const previous = versions[versions.indexOf(version) - 1];
  const sentOn = (each) => (work.decisions ?? []).filter(({ tree }) => each && tree === each.tree).flatMap(sentRemarks);
  const answered = previous?.tree === version.tree ? [] : sentOn(previous);
  const remarks = [...found, ...answered, ...sentOn(version), ...drafts.remarks];

  const criteria = criteriaOf(version, work);
  const linked = run.waits.some((each) => each.id === options.wait) ? undefined : options.wait;
  const isElsewhere = asked && asked !== version;
  const held = (!wait && isElsewhere && "The decision is asked for another version.") || (wait && !files.data && "The change is not on screen yet.");
  const option = (each) => html`<option value=${each.key}>${nameOf(each)}</option>`;
  const nothing = versions.length === 1 && version.key === RESULT && work.draft ? "No file has changed yet." : "No file differs.";
  const change = (listed) =>
    listed.length
      ? html`<${Change} runId=${run.id} trees=${trees} files=${listed} remarks=${remarks} wanted=${wanted} onWant=${want} onLine=${drafts.begin} />`
      : html`<${Empty} title=${nothing} />`;
  const hasOutput = ![null, undefined, ""].includes(version.output) && String(version.output).trim() !== version.summary;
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
        <${Proof} version=${version} wait=${wait} remarks=${found} reach=${reach} />
        <${Card} title="The change" aside=${html`<small>Tree <code>${shortHash(version.tree)}</code></small>`}>
          ${others.length > 0 &&
          html`<div class="toolbar">
            <label class="line">Show<select value=${version.key} onChange=${(e) => choose(e.target.value)}>${versions.map(option)}</select></label>
            <label class="line">Compared with<select value=${base?.key ?? ""} onChange=${(e) => setBase(e.target.value)}>
              <option value="">The starting tree</option>${others.map(option)}
            </select></label>
            ${answered.length > 0 && base !== previous && html`<${Button} class="plain" onClick=${() => setBase(previous.key)}>What changed since the comments<//>`}
          </div>`}
          <${Loaded} from=${files}>${change}<//>
        <//>
        <${Screenshots} work=${work} tree=${version.tree} />
        <${Criteria} key=${version.key} criteria=${criteria} work=${work} />
        <${OtherEvidence} criteria=${criteria} work=${work} tree=${version.tree} />
        ${hasOutput && html`<${Card} title="What the work reported"><${Output} value=${version.output} /><//>`}
      </div>
      <div class="stack">
        <${Decision} run=${run} work=${work} wait=${wait} linked=${linked} held=${held} drafts=${drafts} reach=${reach} onDecided=${onDecided} />
        <${Findings} remarks=${found} reach=${reach} />
        <${Ledger} runId=${run.id} />
      </div>
    </div>`;
}

export const Review = (view) =>
  view.receipt.work ? html`<${TaskReview} ...${view} />` : html`<div class="card"><${Empty} title="Its task has not begun." /></div>`;
