// Numbers, times and states as a person would say them.

const STATUSES = {
  queued: ["Queued", "idle"],
  running: ["Running", "busy"],
  waiting_external: ["Waiting", "asleep"],
  waiting_child: ["Waiting for co-workers", "asleep"],
  awaiting_input: ["Needs an answer", "needs"],
  awaiting_approval: ["Needs approval", "needs"],
  sleeping: ["Sleeping", "asleep"],
  retry_scheduled: ["Will retry", "asleep"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  cancelled: ["Cancelled", "off"],
  timed_out: ["Timed out", "bad"],
};
const TASK_ENDINGS = {
  revision_limit: "Not accepted",
  budget_exhausted: "Out of budget",
  blocked: "Blocked",
  needs_human: "Left to a person",
  rejected: "Rejected",
};
const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
];
const numbers = new Intl.NumberFormat("en");
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const clocks = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

export const ENDED = ["completed", "failed", "cancelled", "timed_out"];
export const PULL_REQUEST = "agentsam.pull_request";
/** Whether it is a task, or is made of tasks and stands for one of them. */
export const isTask = (run) => ["agentsam.task", "agentsam.attempts", PULL_REQUEST].includes(run.workflow);
export const isCheck = (run) => isTask(run) && Boolean(run.metadata.check);

/** `[words, tone]`. */
export function statusOf(run) {
  const [words, tone] = STATUSES[run.status] ?? [run.status, "idle"];
  if (!isTask(run) || (run.workflow === PULL_REQUEST && !run.errorCode)) return [words, tone];
  if (run.errorCode === "needs_human") return [TASK_ENDINGS.needs_human, "needs"];
  if (isCheck(run)) return [run.status === "completed" ? "Passed" : words, tone];
  return [run.status === "completed" ? "Accepted" : (TASK_ENDINGS[run.errorCode] ?? words), tone];
}

export function titleOf(run) {
  const { objective } = run.metadata;
  return (typeof objective === "string" && objective) || run.name || run.workflow;
}

export const number = (value) => numbers.format(value);
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const moment = (at) => moments.format(at);
export const clock = (at) => clocks.format(at);
export const shortId = (id) => (/^arun_[0-9a-f-]{36}$/.test(id) ? id.slice(5, 13) : id);
export const shortHash = (hash) => hash.slice(0, 10);
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
export const shellWord = (word) => `'${word.replaceAll("'", "'\\''")}'`.replace(/^'([\w./-]+)'$/, "$1");

/** A child's id begins like its parent's, so only a root's may be cut short. */
export const nameInCommands = (run) => shellWord(run.parentRunId ? run.id : shortId(run.id));

export function dollars(cost) {
  if (cost === null || cost === undefined) return "Unknown";
  return `$${cost.toFixed(cost > 0 && cost < 0.01 ? 4 : 2)}`;
}

export function bytes(size) {
  if (size < 1024) return `${size} B`;
  return size < 2 ** 20 ? `${(size / 1024).toFixed(1)} KiB` : `${(size / 2 ** 20).toFixed(1)} MiB`;
}

export function span(ms, units = 2) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10_000 && units > 1) return `${(ms / 1000).toFixed(1)} s`;
  const first = UNITS.findIndex(([, size]) => ms >= size);
  const parts = UNITS.slice(first, first + units).map(([name, size]) => {
    const whole = Math.floor(ms / size);
    ms -= whole * size;
    return whole && `${whole} ${name}`;
  });
  return parts.filter(Boolean).join(" ");
}

export function relative(at, now) {
  if (Math.abs(at - now) < 10_000) return at > now + 1000 ? "in a moment" : "just now";
  return at > now ? `in ${span(at - now)}` : `${span(now - at, 1)} ago`;
}

export const withoutColours = (text) => text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, "");
