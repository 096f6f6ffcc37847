// The versions of a task's work that can be shown, and what was found about each.
import { isReview } from "../parts/asks.js";
import { attemptKey } from "../run/journal.js";

const ROOT = "work";
export const RESULT = "result";

/** Without the children that were attached from outside, which are reviewed on their own pages. */
const ownIds = (run) => [run.id, ...run.children.filter((child) => child.relationship !== "attached").flatMap(ownIds)];

/** The waits and judgements of the one task that the run is, or stands for. */
export function partsOf({ run, members, journal, receipt }) {
  const own = new Set(members.filter((member) => member.id === receipt.work.runId).flatMap(ownIds));
  const isOwn = (part) => own.has(part.runId);
  return { waits: run.waits.filter(isOwn), judged: [...journal.attempts.values()].filter(isOwn) };
}

/** The last tree of each other attempt, to compare this one with. */
export function rivalsOf({ journal, receipt: { attempts, work } }) {
  return (attempts?.all ?? []).flatMap(({ number, runId }) => {
    const last = [...journal.attempts.values()].findLast((each) => each.runId === runId);
    return last && runId !== work.runId ? [{ key: runId, name: `Attempt ${number}`, tree: last.tree }] : [];
  });
}

/** Oldest first. Each has a `tree`, and a `wait` if a person is asked about it. */
export function versionsOf(work, attempts, waits) {
  const versions = new Map(attempts.map((attempt) => [attempt.key, attempt]));
  for (const wait of waits.filter(isReview)) {
    const { node, revision, tree, output } = wait.request.action;
    const key = attemptKey({ node, revision });
    const judged = versions.get(key)?.tree === tree ? versions.get(key) : { criteria: [], findings: [] };
    if (!versions.get(key)?.wait) versions.set(key, { ...judged, key, node, revision, tree, output, wait });
  }
  const { tree, output, startTree } = work.result;
  const whole = { criteria: work.criteria, findings: work.openFindings, proof: work.proof, summary: work.summary };
  const last = [...versions.values()].at(-1);
  if (last?.node === ROOT && last.tree === tree && last.revision >= work.nodes[ROOT].revision) {
    versions.set(last.key, { output, ...last, ...whole });
  } else {
    versions.set(RESULT, { key: RESULT, tree: tree ?? startTree, output, ...whole });
  }
  return [...versions.values()];
}

export function nameOf({ key, name, node, revision }) {
  if (name) return name;
  if (key === RESULT) return "The work as it stands";
  const words = revision ? `Revision ${revision}` : "First version";
  return node === ROOT ? words : `${node}: ${words.toLowerCase()}`;
}

export function findingsOf(version, work) {
  const given = work.feedback.filter(
    ({ tree, revision }) => (tree ?? version.tree) === version.tree && (version.node !== ROOT || (revision ?? version.revision) === version.revision),
  );
  return [...version.findings, ...given.filter((each) => each.source !== "human").flatMap((each) => each.findings)];
}

/** A node's own criteria, and whatever else in the task was judged on the same tree. */
export function criteriaOf(version, work) {
  if (version.node === ROOT || version.key === RESULT) return version.criteria;
  const proofs = new Set(work.evidence.filter((each) => each.tree === version.tree).map((each) => each.id));
  const others = work.criteria.filter((each) => each.node !== version.node && each.evidence.some((id) => proofs.has(id)));
  return [...others, ...version.criteria.map((each) => ({ ...each, node: version.node }))];
}
