"""Which store a project uses. By default it is one file, shared by all worktrees."""

from pathlib import Path

from agentsam.contracts.policies import Policies
from agentsam.store.connect import connect
from agentsam.store.database import Database
from agentsam.store.sqlite.database import SqliteDatabase
from agentsam.system.clock import Clock, SystemClock
from agentsam.system.locks import locked
from agentsam.system.project import Project

_FILE = "runs.db"


def open_store(
    project: Project, url: str | None, policies: Policies, clock: Clock | None
) -> Database:
    former = {top: Project(top).own_files / _FILE for top in project.worktrees()}
    if url and _file_of(url) not in (project.state / _FILE, *former.values()):
        project.gather_state()
        return connect(url, policies, clock)
    database = SqliteDatabase(project.ensure_state() / _FILE, clock or SystemClock(), policies)
    database.worktree = project.url if former else None
    try:
        for worktree, file in former.items():
            if file.exists() and Project(worktree).may_hold_former_state:
                _take_in(database, file, worktree)
    except BaseException:
        database.close()
        raise
    return database


def _file_of(url: str) -> Path | None:
    path = url.removeprefix("sqlite:///")
    return Path(path).expanduser().resolve() if path != url else None


def _take_in(database: SqliteDatabase, file: Path, worktree: Path) -> None:
    from agentsam.store.sqlite.importing import take_in

    with locked(database.path.with_name("moving.lock")):
        if file.exists():  # another process may have been first
            take_in(database, file, worktree)
