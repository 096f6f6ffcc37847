"""The application: its workflows, its store, and everything done to a run from outside."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from agentsam.contracts.errors import AgentsamError, invalid, timeout_error
from agentsam.contracts.policies import DEFAULT_QUEUE, Budget, QueuePolicy
from agentsam.contracts.records import Artifact, Event, RunInfo, Schedule
from agentsam.contracts.values import Duration, check_name, check_run_id, milliseconds
from agentsam.engine import codec
from agentsam.engine.host import DEFAULT_CONCURRENCY, Host
from agentsam.engine.receipts import run_receipt
from agentsam.engine.registry import Workflow, WorkflowFunction
from agentsam.store import children, endings, journal, retries, runs
from agentsam.store.database import Database
from agentsam.store.queueing import schedules
from agentsam.store.reading import queries
from agentsam.store.runs import NewRun, new_run_id
from agentsam.store.waiting import answers, signals
from agentsam.system.clock import Clock
from agentsam.system.project import Project

W = TypeVar("W", bound=WorkflowFunction)


class App:
    """The store is `url`, or else AGENTSAM_DATABASE_URL, or else a file in the project."""

    def __init__(
        self,
        url: str | None = None,
        *,
        project: Path | str = ".",
        queues: Mapping[str, QueuePolicy] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._host = Host(Project.find(project), url, queues or {}, clock)
        self._registry = self._host.registry

    @property
    def _database(self) -> Database:
        return self._host.database

    def close(self) -> None:
        self._host.close()

    @overload
    def workflow(self, function: W, /) -> W: ...

    @overload
    def workflow(
        self, /, *, name: str | None = ..., queue: str | None = ...
    ) -> Callable[[W], W]: ...

    def workflow(
        self, function: W | None = None, /, *, name: str | None = None, queue: str | None = None
    ) -> Any:
        """Register an async function. Runs find it by its name, so keep that stable."""

        def register(function: W) -> W:
            self._registry.add(Workflow(name or function.__name__, function, queue))
            return function

        return register(function) if function else register

    def start(
        self,
        workflow: WorkflowFunction | str,
        *arguments: Any,
        run_id: str | None = None,
        queue: str | None = None,
        priority: int = 0,
        delay: Duration = 0,
        dedupe_key: str | None = None,
        budget: Budget | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> str:
        """Enqueue a run, and return its id once that is durable.

        Repeating a `run_id`, or the `dedupe_key` of an unfinished run, returns the earlier run.
        """
        target = self._registry.find(workflow)
        if not isinstance(priority, int) or abs(priority) >= 2**31:
            raise invalid(f"A priority is a whole number of 32 bits, not {priority!r}.")
        new = NewRun(
            new_run_id() if run_id is None else check_run_id(run_id),
            target.name,
            target.encode_arguments(arguments),
            self._queue(queue or target.queue),
            priority=priority,
            dedupe_key=_key(dedupe_key),
            budget=budget,
            metadata=metadata,
            needs=self._host.place if target.stays and self._database.spans_hosts else None,
        )
        return self._database.write(children.start, new, milliseconds(delay))

    def start_many(
        self,
        workflow: WorkflowFunction | str,
        argument_lists: Iterable[Sequence[Any]],
        *,
        queue: str | None = None,
    ) -> list[str]:
        """Enqueue one run for each list of arguments, all in one commit."""
        target = self._registry.find(workflow)
        chosen = self._queue(queue or target.queue)
        batch = [
            NewRun(new_run_id(), target.name, target.encode_arguments(arguments), chosen)
            for arguments in argument_lists
        ]
        return self._database.write(lambda tx: [children.start(tx, new) for new in batch])

    def schedule(
        self,
        name: str,
        cron: str,
        workflow: WorkflowFunction | str,
        *arguments: Any,
        timezone: str = "UTC",
        missed: Literal["latest", "all", "skip"] = "latest",
        dedupe_key: str | None = None,
        queue: str | None = None,
    ) -> Schedule:
        """Start a run at each tick. `missed` says which ticks are made up for after an outage.

        A tick starts nothing while a run with the `dedupe_key` is unfinished.
        """
        target = self._registry.find(workflow)
        when = check_name(name, "A schedule's name"), cron, timezone, missed
        what = target.name, target.encode_arguments(arguments), self._queue(queue or target.queue)
        return self._database.write(schedules.save, Schedule(*when, *what, _key(dedupe_key)))

    def schedules(self) -> list[Schedule]:
        return self._database.read(schedules.listed)

    def unschedule(self, name: str) -> None:
        self._database.write(schedules.remove, name)

    def _queue(self, name: str | None) -> str:
        return self._database.policies.check_queue(name or DEFAULT_QUEUE)

    def signal(
        self, run_id: str, key: str, payload: Any = None, *, dedupe_key: str | None = None
    ) -> bool:
        """Send an event to one run. False if its dedupe key has been seen."""
        event = check_name(key, "An event's key"), codec.encode(payload, "The payload")
        return self._database.write(signals.send, run_id, *event, _key(dedupe_key))

    def publish(self, key: str, payload: Any = None, *, dedupe_key: str | None = None) -> bool:
        """Send an event to every run that exists now and waits for the key, now or later."""
        event = check_name(key, "An event's key"), codec.encode(payload, "The payload")
        return self._database.write(signals.publish, *event, _key(dedupe_key))

    def approve(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        by: str | None = None,
        note: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> bool:
        """`wait` is an approval's id or name, needed only when several are open in the tree."""
        return self._database.write(answers.decide, run_id, wait, True, _said(by, note, details))

    def reject(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        by: str | None = None,
        note: str | None = None,
        details: dict[str, Any] | None = None,
    ) -> bool:
        return self._database.write(answers.decide, run_id, wait, False, _said(by, note, details))

    def answer(
        self, run_id: str, value: Any, wait: str | None = None, *, by: str | None = None
    ) -> None:
        if isinstance(value, str) and not value.strip():
            raise invalid("The answer is empty.")
        self._database.write(answers.answer, run_id, wait, codec.encode(value, "The answer"), by)

    def cancel(self, run_id: str) -> bool:
        """End the run and all its descendants now. False if it had already ended."""
        return self._database.write(endings.cancel, run_id)

    def retry(self, run_id: str, *, budget: Budget | None = None) -> str:
        """Continue a run that ended badly from its failed step, as a new run; return its id.

        What was spent still counts, so a run that used up a limit needs a higher one in `budget`.
        """
        return self._database.write(retries.retry, run_id, budget)

    def prune(self, older_than: Duration) -> list[str]:
        """Delete the trees that ended at least that long ago; return the ids of their roots."""
        return [root_id for batch in self._host.prune(older_than) for root_id in batch.root_ids]

    def get(self, run_id: str) -> RunInfo:
        return self._database.read(queries.run_info, run_id)

    def runs(
        self,
        *,
        statuses: Sequence[str] = (),
        workflow: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> list[RunInfo]:
        """Root runs, newest first. `before` is the last id of the previous page."""
        return self._database.read(queries.list_runs, statuses, workflow, before, limit)

    def tree(self, run_id: str) -> list[RunInfo]:
        """The run and its descendants, each after its parent."""
        return self._database.read(queries.tree, run_id)

    def events(self, run_id: str, *, after: int = -1, limit: int | None = None) -> list[Event]:
        return self._database.read(
            lambda tx: journal.events(tx, runs.get(tx, run_id).id, after, limit)
        )

    def artifacts(self, run_id: str) -> list[Artifact]:
        return self._database.read(lambda tx: journal.artifacts(tx, runs.get(tx, run_id).id))

    def artifact(self, run_id: str, name: str) -> bytes:
        content = self._database.read(journal.artifact_content, run_id, name)
        if content is None:
            raise AgentsamError("artifact_not_found", f"Run {run_id} has no artifact {name!r}.")
        return content

    def receipt(self, run_id: str) -> dict[str, Any]:
        return self._database.read(run_receipt, run_id)

    def result(self, run_id: str, timeout: Duration | None = None) -> Any:
        """Wait for the run to end; return its result, or raise its error. It needs a worker."""
        for _ in self._host.changes(timeout):
            run = self._database.read(runs.get, run_id)
            if run.terminal:
                (outcome,) = self._database.read(queries.outcomes, [run_id])
                if outcome.error:
                    raise outcome.error
                kind = codec.return_type(self._registry.find(run.workflow).function)
                try:
                    return codec.decode(json.dumps(outcome.value), kind)
                except ValueError as error:
                    raise invalid(f"The result does not fit {run.workflow}: {error}.") from None
        idle = self._database.read(queries.is_unattended, run_id)
        hint = " No worker is alive; start one with `agentsam worker --app`." if idle else ""
        raise timeout_error("timeout", f"Run {run_id} is still {self.get(run_id).status}.{hint}")

    def work(
        self,
        *,
        until_idle: bool = False,
        concurrency: int = DEFAULT_CONCURRENCY,
        lease: Duration | None = None,
        queues: Sequence[str] | None = None,
    ) -> None:
        """Be a worker until SIGTERM or Ctrl-C or, with `until_idle`, until nothing is due."""
        from agentsam.engine.worker import new_worker  # a reader needs no asyncio

        worker = new_worker(self._host, concurrency, lease, queues)
        worker.run(patience_ms=0 if until_idle else None)


def _key(dedupe_key: str | None) -> str | None:
    return None if dedupe_key is None else check_name(dedupe_key, "A dedupe key")


def _said(by: str | None, note: str | None, details: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(details or {}, dict):
        raise invalid(f"A decision's details are a dict, not a {type(details).__name__}.")
    said = {"by": by, "note": note, "details": details or {}}
    return dict(json.loads(codec.encode(said, "The decision")))


def host_of(app: App) -> Host:
    """For agentsam's own upper layers. It is no method, so that it stays out of the public API."""
    return app._host
