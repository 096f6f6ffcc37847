"""Random programs, and the one workflow that interprets them and reports what it sees."""

import asyncio
import itertools
from collections import Counter

from agentsam import AgentsamError, Budget, Retry, Usage, current_step
from agentsam.engine.host import current_host
from agentsam.store import step_rows

KEYS = ("red", "green")
LANE = 1
_LEAVES = ("step", "step", "paid", "sleep", "event", "approval", "ask", "poll", "rate", "defer")
_NESTS = ("children", "children", "optional", "all", "first")


def make_program(rng, depth=0):
    return [_operation(rng, depth) for _ in range(rng.randint(1, 4 - depth))]


def _operation(rng, depth):
    kind = rng.choice(_NESTS if depth < 2 and rng.random() < 0.35 else _LEAVES)
    return {
        "kind": "poison" if rng.random() < 0.01 else kind,
        "seconds": rng.choice((0, 0, 1, 7, 40)),
        "timeout": rng.choice((None, None, 5, 60)),
        "failures": rng.choice((0, 0, 0, 1, 2, 3)),
        "fatal": rng.random() < 0.3,
        "flag": rng.random() < 0.4,
        "key": rng.choice(KEYS),
        "until": rng.choice(({}, {}, {"until_successes": 1}, {"until_failures": 1})),
        "parts": [make_program(rng, depth + 1) for _ in range(rng.randint(1, 3))]
        if kind in _NESTS
        else [],
    }


class Witness:
    """What happened outside the store. It survives every crash."""

    def __init__(self):
        self.worker_ids = {}
        self.problems = []
        self.seen = {}
        self.paid_calls = Counter()
        self.checks = Counter()
        self.cleaned = set()
        self.approved = set()
        self.killers = set()
        self.nonces = itertools.count()

    def expect(self, holds, problem):
        """An assertion inside a workflow would only fail its run."""
        if not holds:
            self.problems.append(problem)


def _witness():
    return current_host().witness


async def check(poll, pending):
    _witness().checks[poll] += 1
    return _witness().checks[poll] > pending and "up"


async def clean(run_id):
    _witness().cleaned.add(run_id)


async def _work(operation, tree):
    step, witness, host = current_step(), _witness(), current_host()
    worker_id = witness.worker_ids[host]

    def look(tx):
        owner = tx.value("SELECT lease_owner FROM runs WHERE id = ?", step.run_id)
        return owner, step_rows.find(tx, step.run_id, step.name)

    owner, row = host.database.read(look)
    again = owner == worker_id and row and row.state in ("done", "failed")
    witness.expect(not again, f"the recorded step {step.name} of {step.run_id} ran again")
    witness.paid_calls[tree] += operation["kind"] == "paid"
    await asyncio.sleep(operation["seconds"])
    if step.attempt <= operation["failures"]:
        raise AgentsamError("provider_unavailable", "down", retry_after=operation["flag"] or None)
    return {"worker": worker_id, "nonce": next(witness.nonces)}


async def _kill_the_worker(seconds):
    await asyncio.sleep(seconds)
    _witness().killers.add(current_step().run_id)
    current_host().kill()


async def interpret(run, tree, program):
    return await _sequence(run, tree, program, "")


async def _sequence(run, tree, program, prefix):
    results = []
    for number, operation in enumerate(program):
        name = f"{prefix}{number}"
        failure = None
        try:
            result = await _perform(run, tree, operation, name)
        except AgentsamError as error:
            failure, result = error, error.code
        earlier = _witness().seen.setdefault((run.id, name), result)
        _witness().expect(
            earlier == result,
            f"{name} of {run.id} gave {earlier} and, on replay, {result}",
        )
        if failure and operation["fatal"]:
            raise failure
        results.append(result)
    return results


async def _perform(run, tree, operation, name):
    seconds, timeout, flag = operation["seconds"], operation["timeout"], operation["flag"]
    parts = {f"{name}.{number}.": part for number, part in enumerate(operation["parts"])}
    match operation["kind"]:
        case "step":
            retry = Retry(initial_delay=2)
            return await run.step(name, _work, operation, tree, timeout=timeout, retry=retry)
        case "paid":
            options = {"reserve": Usage(model_calls=1), "breaker": "model", "timeout": timeout}
            return await run.step(name, _work, operation, tree, **options)
        case "poison":
            return await run.step(name, _kill_the_worker, min(seconds, 1))
        case "sleep":
            return await run.sleep(name, seconds)
        case "event":
            key = operation["key"]
            return await run.wait_for_event(key, name=name, timeout=timeout, from_root=flag)
        case "approval":
            decision = await run.approval(name, "Go on?", timeout=timeout)
            _witness().expect(decision.note in _witness().approved, f"{name} approved itself")
            return decision.note
        case "ask":
            return await run.ask(name, "Which?", timeout=timeout)
        case "poll":
            poll = f"{run.origin_id}/{name}"
            return await run.poll(name, check, poll, operation["failures"], timeout=timeout)
        case "rate":
            return await run.rate_limit(name, "shared", 1, 10)
        case "defer":
            return await run.defer(name, clean, run.id)
        case "all":
            branches = (_sequence(run, tree, part, prefix) for prefix, part in parts.items())
            results = await asyncio.gather(*branches, return_exceptions=True)
            return [getattr(result, "code", result) for result in results]
        case "first":
            branches = {key: _sequence(run, tree, part, key) for key, part in parts.items()}
            return list(await run.first(name, **branches))
    options = {
        "relationship": "optional" if operation["kind"] == "optional" else "required",
        "lane": (name, LANE) if flag else None,
        "queue": "narrow" if operation["key"] == "red" else None,
        "budget": Budget(deadline=timeout, max_parallel_children=1) if seconds == 1 else None,
    }
    ids = [await run.spawn(key, interpret, tree, part, **options) for key, part in parts.items()]
    if operation["kind"] == "optional" or seconds == 7:
        return ids
    outcomes = await run.join_all(name, ids, timeout=timeout, **operation["until"])
    return [outcome.value if outcome.ok else outcome.error.code for outcome in outcomes]
