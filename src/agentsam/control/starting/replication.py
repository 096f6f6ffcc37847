"""Where tasks meet the fleet: which are replicated, and what a worker offers them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.values import to_json
from agentsam.engine.host import Host
from agentsam.store import retention, runs
from agentsam.store.database import Tx
from agentsam.store.runs import NewRun
from agentsam.system.project import Project

if TYPE_CHECKING:
    from agentsam.runtimes.replication.replica import Replica
    from agentsam.work.inputs import TaskContext

Launch = Callable[[Tx, NewRun], str]


@contextlib.contextmanager
def source(home: Project, repository: str | None) -> Iterator[tuple[Project, str | None]]:
    """The project to start from, which stays as it is meanwhile, and its URL if it has one."""
    from agentsam.runtimes.replication import clones

    home = replace(home)  # a server must see the settings as they are now, unless it has fixed them
    if repository is not None:
        url, ref = clones.locate(home, repository)
        with clones.latest(home, url, ref) as clone:
            yield clone, url
    else:
        yield home, None


def owning(launch: Launch, keep: str | None = None) -> Launch:
    """`launch`, made to have the snapshots released when the run is pruned, even if it never ran.

    They are under the run's id, unless `keep` names another place.
    """

    def launch_as_owner(tx: Tx, new: NewRun) -> str:
        run, place = runs.get(tx, launch(tx, new)), keep or new.id
        # A workflow asks for the same under the name "snapshots", which then changes nothing.
        name = "snapshots" if place == run.id else f"snapshots {place}"
        call = {"function": "agentsam.work.workflows:release_snapshots", "arguments": [place]}
        retention.add_release(tx, run, name, to_json(call))
        return run.id

    return launch_as_owner


def with_replica(
    host: Host, project: Project, url: str | None, context: TaskContext, launch: Launch
) -> Launch:
    """`launch`, made to store what other hosts need, where there may be any."""
    from agentsam.runtimes.replication.replica import pack_start

    if url is None and not host.database.spans_hosts:
        return launch
    site = context.gate_site  # an agent's runtime is this one, or local
    store_replica = pack_start(project, site.keep, site.start, url)

    def launch_with_replica(tx: Tx, new: NewRun) -> str:
        store_replica(tx)
        return launch(tx, replace(new, replica=site.keep, needs=site.runtime))

    return launch_with_replica


def replica_of(host: Host, keep: str | None) -> Replica | None:
    if keep is None:
        return None
    from agentsam.runtimes.replication.replica import Replica

    return Replica.find(host.database, host.project, keep)


class TaskFleet:
    """The engine's `Fleet`, for runs whose files are a task's snapshots."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def offers(self) -> tuple[str, ...]:
        return _offered_runtimes()

    def replica(self, name: str) -> Replica:
        if found := replica_of(self._host, name):
            return found
        raise AgentsamError("store_corrupt", f"The store has lost the snapshots of {name}.")


def _offered_runtimes() -> tuple[str, ...]:
    """Images and machines are tried when a run needs them; this only says what is installed."""
    from agentsam.runtimes.backends.ssh.hosts import enrolled
    from agentsam.runtimes.backends.table import installed

    return (*installed(), *enrolled())
