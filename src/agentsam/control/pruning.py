"""Pruning the files in a project's state that belong to no one run. All can be made again."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentsam.engine.host import Host
from agentsam.forges.access import reply_cache
from agentsam.runtimes.replication import clones
from agentsam.runtimes.replication.replica import release_pruned
from agentsam.store import replicas
from agentsam.trees.paths import remove

_MAY_BE_IN_USE_SECONDS = 86_400
_LEFT_BY_KILLED_PROCESSES = ("draft-*", "snapshots.git/ref-*", "conversations/*.draft")


def prune_files(host: Host, age_ms: int) -> None:
    project = host.project
    if not project.state.exists():
        return
    before = time.time() - max(age_ms / 1000, _MAY_BE_IN_USE_SECONDS)
    left = [path for pattern in _LEFT_BY_KILLED_PROCESSES for path in project.state.glob(pattern)]
    for path in _unused([*left, *reply_cache(project).glob("*")], before):
        remove(path)
    release_pruned(host.database, project, before)
    locations = {
        origin["url"] or origin["folder"] for origin in host.database.read(replicas.origins)
    }
    clones.prune(project, locations, before)


def _unused(paths: Iterable[Path], since: float) -> Iterator[Path]:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_mtime < since:
                yield path
