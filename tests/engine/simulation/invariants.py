"""What must hold of the store after every commit."""

import functools
import json
from collections import Counter, defaultdict, namedtuple
from itertools import compress, count
from operator import ne

from agentsam.contracts.limits import MAX_CRASHES
from agentsam.contracts.states import MOVES, TERMINAL, WAITING
from agentsam.store.queueing.suspects import APART_AFTER
from tests.engine.simulation.programs import LANE

NARROW = 2
_ENGINE_FAULTS = ("execution_failed", "conflict", "step_changed", "step_repeated", "input_invalid")


Run = namedtuple(
    "Run",
    "id status kind name queue parent_id root_id origin_id retry_of lane queued_at budget usage"
    " error output lease_owner crashes",
)
Step = namedtuple("Step", "run_id name kind state value signal_id")
_parsed = functools.lru_cache(maxsize=1024)(lambda text: json.loads(text or "{}"))


class _Table:
    """Tells which rows are new or changed, since most are not."""

    def __init__(self, name, kind, order):
        self._query = f"SELECT {', '.join(kind._fields)} FROM {name} ORDER BY {order}"
        self._kind, self._known = kind, []

    def read(self, tx):
        """A row that has only moved may count as changed."""
        rows, known, changed = tx.rows(self._query), self._known, []
        if rows != known:
            known = self._known = (known + [None] * len(rows))[: len(rows)]
            for place in compress(count(), map(ne, rows, known)):
                known[place] = self._kind._make(rows[place])
                changed.append(known[place])
        return known, changed


class Checker:
    def __init__(self, witness):
        self._witness = witness
        self._journals = defaultdict(list)
        self._status = {}
        self._lifeline = {}
        self._settled = {}
        self._ended = {}
        self._due = {}
        self._counts = set()
        self._runs, self._steps = (
            _Table("runs", Run, "serial"),
            _Table("steps", Step, "run_id, name"),
        )
        self.event_types = Counter()

    def check(self, tx):
        assert not self._witness.problems, self._witness.problems[0]
        (runs, changed_runs), (steps, changed_steps) = self._runs.read(tx), self._steps.read(tx)
        by_id = {run.id: run for run in runs}
        self._journal(tx, by_id, changed_runs)
        self._finality(changed_runs, changed_steps)
        _nothing_is_stranded(tx, by_id, steps)
        if any(step.signal_id for step in changed_steps):
            _events_are_taken_once(tx, by_id, steps)
        self._limits(by_id)
        _suspects_are_apart(runs)

    def _journal(self, tx, runs, changed):
        """It only grows, tells of legal moves, and agrees with the rows."""
        counts = set(tx.rows("SELECT run_id, count(*) FROM events GROUP BY run_id"))
        assert dict(counts).keys() == runs.keys(), "a run and its journal parted"
        grown, self._counts = [runs[run_id] for run_id, _ in counts - self._counts], counts
        for run in grown:
            known = self._journals[run.id]
            rows = tx.rows(
                "SELECT seq, type, label, step, status, created_at, data FROM events"
                " WHERE run_id = ? ORDER BY seq",
                run.id,
            )
            assert rows[: len(known)] == known, f"the journal of {run.id} shrank or was rewritten"
            for seq, row in enumerate(rows[len(known) :], len(known)):
                assert row[0] == seq, f"the journal of {run.id} has a gap"
                self._entry(tx, run, *row[1:])
            self._journals[run.id] = rows
        for run in (*grown, *changed):
            assert self._status[run.id] == run.status, f"{run.id} moved with no journal entry"

    def _entry(self, tx, run, type, label, step, status, at, data):
        self.event_types[type] += 1
        before = self._status.get(run.id)
        assert before not in TERMINAL, f"{type} came after the end of {run.id}"
        if status:
            assert before is None or status in MOVES[before], f"{run.id}: {before} to {status}"
            self._status[run.id] = status
            self._lifeline[run.id] = label if status == "running" else None
        if type == "timer.started":
            self._due[run.id, step] = json.loads(data)["wakeAt"]
        elif type == "timer.fired":
            assert at >= self._due.get((run.id, step), at), f"the timer {step} fired early"
        elif type == "step.completed" and run.kind == "run" and not run.retry_of:
            where = "WHERE run_id = ? AND name = ?"
            writer = json.loads(tx.value(f"SELECT value FROM steps {where}", run.id, step))
            assert writer["worker"] == self._lifeline[run.id], f"a stale worker recorded {step}"

    def _finality(self, runs, steps):
        for run in runs:
            ending = run.status, run.output, run.error
            if run.status in TERMINAL or run.id in self._ended:
                assert self._ended.setdefault(run.id, ending) == ending, f"{run.id} came back"
            assert not run.error or json.loads(run.error)["code"] not in _ENGINE_FAULTS, run.error
        for step in steps:
            key, result = (step.run_id, step.name), (step.state, step.value)
            if step.state in ("done", "failed") or key in self._settled:
                assert self._settled.setdefault(key, result) == result, f"{key} was recorded twice"

    def _limits(self, runs):
        narrow, lanes, busy, born = 0, defaultdict(int), defaultdict(int), defaultdict(int)
        for run in runs.values():
            is_running = run.status == "running"
            narrow += is_running and run.queue == "narrow"
            if run.lane and run.status not in TERMINAL and not _is_held(run):
                lanes[run.parent_id, run.lane] += 1
            above = run.kind == "run" and run.parent_id
            while above:
                born[above] += 1
                busy[above] += is_running
                above = runs[above].parent_id
        assert narrow <= NARROW, "a queue overflowed"
        assert max(lanes.values(), default=0) <= LANE, "a lane overflowed"
        for run in runs.values():
            if not run.budget:
                continue
            budget = _parsed(run.budget)
            assert busy[run.id] <= budget.get("max_parallel_children", 99), "too many at once"
            assert born[run.id] <= budget.get("max_child_runs", 999), "too many children"
            if run.parent_id is None:
                reserved = _parsed(run.usage).get("model_calls", 0)
                assert reserved <= budget.get("max_model_calls", 999), "a budget was overdrawn"
                paid = self._witness.paid_calls[run.origin_id]
                assert paid <= budget.get("max_model_calls", 999), "a call was not reserved"


def _is_held(run):
    return run.status == "queued" and run.queued_at is None


def _suspects_are_apart(runs):
    held = defaultdict(list)
    for run in runs:
        if run.lease_owner:
            held[run.lease_owner].append(run.crashes)
    for crashes in held.values():
        assert sum(number >= APART_AFTER for number in crashes) <= 1, "suspects share a worker"
        assert max(crashes) < MAX_CRASHES or len(crashes) == 1, "a last try is not alone"


def _nothing_is_stranded(tx, runs, steps):
    """Whatever waits has something that can still wake it."""
    open_waits = [step for step in steps if step.state == "waiting"]
    waiting = {step.run_id for step in open_waits}
    live = {run.id: run for run in runs.values() if run.status not in TERMINAL}
    joins = tx.rows("SELECT run_id, name, child_id FROM joins")
    assert waiting <= live.keys(), "a run that has ended still waits"
    assert all(child in live for *_, child in joins), "a join missed the end of a child"
    for run in live.values():
        assert run.status not in WAITING or run.id in waiting, f"{run.id} waits for nothing"
        if run.kind == "cleanup":
            assert _is_held(run) == (run.parent_id in live), "a cleanup is early, or forgotten"
        elif run.parent_id:
            assert run.parent_id in live, f"{run.id} outlived its parent"
            assert not _is_held(run) or any(
                (other.parent_id, other.lane) == (run.parent_id, run.lane) and not _is_held(other)
                for other in live.values()
            ), f"{run.id} is held in an empty lane"
    pollers = {(run.parent_id, run.name) for run in live.values() if run.kind == "poll"}
    assert pollers == {(s.run_id, s.name) for s in open_waits if s.kind == "poll"}
    assert {row[:2] for row in joins} == {
        (s.run_id, s.name) for s in open_waits if s.kind == "join"
    }


def _events_are_taken_once(tx, runs, steps):
    addressed = dict(tx.rows("SELECT id, run_id FROM signals"))
    taken = Counter(
        (
            runs[step.run_id].root_id if addressed.get(step.signal_id) else step.run_id,
            step.signal_id,
        )
        for step in steps
        if step.signal_id
    )
    assert max(taken.values(), default=0) <= 1, "an event was taken twice"
