// A run tree's activity, folded as it arrives. Each event is looked at once.
import { path } from "../core/api.js";
import { follow } from "../core/stream.js";
import { useEffect, useMemo, useState } from "../core/view.js";
import { ENDED } from "../core/words.js";

const REDRAW_MS = 100;
const STEP_ENDS = ["step.completed", "step.failed", "step.retry_scheduled"];
// In these, the agent's words and tools tell the story, and bare steps are plumbing.
const NARRATED = /^(agentsam\.(task|node|group)|agent\.)/;
// A pull request's run waits for three of these at each sleep, and they only make it look.
const isWakeup = (key) => key.startsWith("forge:");
const TOLD = {
  "agent.text": ({ detail }) =>
    /^\{\s*"/.test(detail) ? { tone: "good", label: "Gave a structured answer", detail } : { said: detail },
  "knowledge.retrieved": ({ label }) => ({ tone: "good", label: `Retrieved ${label.replace(/ \(.*\)$/, "")}` }),
  "verification.completed": ({ label, evidence }) => ({ tone: evidence.passed === false ? "bad" : "good", label }),
  "approval.required": ({ label }) => ({ tone: "needs", label: `Asked for approval: ${label}` }),
  "input.required": ({ label }) => ({ tone: "needs", label: `Asked: ${label}` }),
  "event.awaited": ({ label }) => !isWakeup(label) && { tone: "asleep", label: `Began to wait for ${label}` },
  "event.received": ({ label }) => !isWakeup(label) && { tone: "good", label: `Received ${label}` },
  "timer.started": ({ label }) => ({ tone: "asleep", label: `Began to sleep: ${label}` }),
  "conflict.recorded": ({ label, evidence }) => evidence.resolvedBy ? null : { tone: "needs", label: `Found a conflict over ${label}` },
  "step.failed": ({ label, evidence }) => ({ tone: "bad", label, detail: evidence.error?.message }),
  "step.retry_scheduled": ({ label, evidence }) => ({ tone: "asleep", label: `Will retry ${label}`, detail: evidence.error?.message }),
  "feedback.recorded": ({ evidence: { source, verdict, author, findings } }) =>
    source === "human" && {
      tone: verdict.startsWith("pass") ? "good" : "bad",
      label: `${{ revise: "Changes asked for", fail: "Rejected" }[verdict] ?? "Approved"} by ${author ?? "a person"}`,
      detail: findings?.[0]?.message,
    },
};

export const typeOf = (event) => event.evidence.run_event_type;

class Lane {
  /** `{kind, start, end}`, for the timeline. The last of `stays` has no end while it lasts. */
  stays = [];
  spans = [];
  /** What a person watching would want to be told. */
  story = [];
  /** The steps under way, by name. */
  doing = new Map();
  ended = false;
  #calls = [];
  #isNarrated = false;
  #revision = 0;

  add(event, at) {
    const type = typeOf(event);
    const { run_status: status, durationMs, usage } = event.evidence;
    if (type === "run.created") this.#isNarrated = NARRATED.test(event.label);
    if (status) this.#move(status, at);
    if (type === "step.started") this.doing.set(event.step_id, { label: event.label, start: at });
    if (STEP_ENDS.includes(type)) {
      this.doing.delete(event.step_id);
      const kind = usage?.modelCalls ? "model" : usage?.toolCalls ? "tool" : "step";
      if (durationMs) this.spans.push({ kind, start: at - durationMs, end: at });
    }
    const line = this.#tell(type, event);
    if (line) this.story.push(line);
  }

  #move(status, at) {
    if (this.stays.length) this.stays.at(-1).end ??= at;
    if (status !== "running") this.doing.clear();
    this.ended = ENDED.includes(status);
    const kind = status === "queued" || status === "running" ? status : "suspended";
    if (!this.ended) this.stays.push({ kind, start: at });
  }

  #tell(type, event) {
    const { label, detail, evidence, step_id: step } = event;
    if (type === "tool.started") {
      this.#calls = [...this.#calls.filter((call) => call.step !== step), { step, label, tone: "idle" }];
      return this.#calls.at(-1);
    }
    if (type === "tool.completed") {
      // A tool that waits reports from a step below the one that began it.
      const call = this.#calls.findLast((each) => each.label === label) ?? this.#calls.findLast((each) => each.step === step);
      const result = { tone: evidence.ok === false ? "bad" : "good", detail };
      this.#calls = this.#calls.filter((each) => each !== call);
      return call ? void Object.assign(call, result) : { label, ...result };
    }
    if (type === "node.state" && evidence.revision > this.#revision) {
      return { divider: `Revision ${(this.#revision = evidence.revision)}` };
    }
    if (type === "step.completed") return !this.#isNarrated && { tone: "good", label };
    return Object.hasOwn(TOLD, type) && TOLD[type](event);
  }
}

class Journal {
  events = [];
  lanes = new Map();
  /** The last judgement of each revision of each node, oldest first. */
  attempts = new Map();
  latest = 0;

  add(event) {
    const at = Date.parse(event.timestamp);
    this.latest = Math.max(this.latest, at);
    this.events.push(event);
    if (!this.lanes.has(event.run_id)) this.lanes.set(event.run_id, new Lane());
    this.lanes.get(event.run_id).add(event, at);
    if (typeOf(event) === "acceptance.evaluated") {
      const key = attemptKey(event.evidence);
      this.attempts.set(`${event.run_id} ${key}`, { ...event.evidence, key, runId: event.run_id });
    }
  }
}

export const attemptKey = ({ node, revision }) => `${node}#${revision}`;

export function useJournal(runId) {
  const journal = useMemo(() => new Journal(), [runId]);
  const [, setLength] = useState(0);
  useEffect(() => {
    let redraw;
    function onEvents(events) {
      for (const event of events) journal.add(event);
      redraw ??= setTimeout(() => {
        redraw = undefined;
        setLength(journal.events.length);
      }, REDRAW_MS);
    }
    const isOver = () => journal.lanes.get(runId)?.ended;
    return follow(path`runs/${runId}/activity?tree=true`, { onEvents, isOver });
  }, [journal]);
  return journal;
}
