"""Takes the store that 0.1.0 kept in one worktree into the store that all worktrees share.

There are three steps. A process may be killed anywhere, and the next one starts from the first.

1. The old store is retired: it gets an id, and triggers that refuse every write. A process that
   still has it open can then commit nothing that would be left behind.
2. Its rows are added to the shared store, in one transaction that also records the id.
3. The old store is deleted.
"""

import contextlib
import logging
import shutil
import uuid
from pathlib import Path

import apsw

from agentsam.contracts.errors import AgentsamError
from agentsam.store.sqlite.database import BUSY_SECONDS, SqliteDatabase

_RETIRED_FORMAT = 1_000_000  # which every version refuses as too new
_REFUSAL = "This store has moved into the repository's .git folder; upgrade agentsam."
_NOT_TAKEN = ("workers", "imported_stores")
_BY_RUN = ("steps", "joins", "events", "artifacts", "blob_refs", "dead_letters", "outbox")
_CLASHING_TREES = """
CREATE TEMP TABLE clashing AS SELECT id FROM old.runs WHERE root_id IN (
    SELECT root_id FROM old.runs
    WHERE id IN (SELECT id FROM main.runs) OR origin_id IN (SELECT id FROM main.runs))
"""
# Names that were unique in each store need not be in both.
_MAKE_ROOM = """
UPDATE old.runs SET worktree = :worktree WHERE worktree IS NULL;
UPDATE old.runs SET dedupe_key = NULL WHERE completed_at IS NULL AND (queue, dedupe_key) IN (
    SELECT queue, dedupe_key FROM main.runs WHERE completed_at IS NULL);
UPDATE old.signals SET dedupe_key = NULL WHERE (run_id, key, dedupe_key) IN (
    SELECT run_id, key, dedupe_key FROM main.signals);
UPDATE old.tokens SET name = name || :suffix WHERE name IN (SELECT name FROM main.tokens);
DELETE FROM old.schedules WHERE (name, cron, timezone, workflow, input) IN (
    SELECT name, cron, timezone, workflow, input FROM main.schedules);
UPDATE old.schedules SET name = name || :suffix WHERE name IN (SELECT name FROM main.schedules);
UPDATE old.ledger SET id = id || :suffix WHERE id IN (SELECT id FROM main.ledger) AND entry NOT IN (
    SELECT entry FROM main.ledger);
UPDATE old.steps SET signal_id = signal_id + (SELECT coalesce(max(id), 0) FROM main.signals)
    WHERE signal_id IS NOT NULL;
"""
_IN_ORDER_OF_CREATION = """
UPDATE main.runs SET serial = -ranked.place FROM (
    SELECT id, row_number() OVER (ORDER BY created_at, serial) AS place FROM main.runs
) AS ranked WHERE ranked.id = runs.id;
UPDATE main.runs SET serial = -serial;
"""


def take_in(shared: SqliteDatabase, old: Path, worktree: Path) -> None:
    """The caller keeps other processes from doing the same meanwhile."""
    folder = shared.path.with_name("importing")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        with _opened(old) as source:
            if not source.pragma("user_version"):  # another process is creating it
                return
            store_id, version = _retire(source)
            if not shared.read(
                lambda tx: tx.row("SELECT 1 FROM imported_stores WHERE id = ?", store_id)
            ):
                _copy_in_present_format(source, version, folder / "copy.db", shared)
                _add_rows(shared.path, folder / "copy.db", store_id, worktree)
    except apsw.Error as error:
        message = f"The store {old} cannot be moved to {shared.path}: {error}. It is still whole."
        raise AgentsamError("store_unavailable", message) from error
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # The log goes last, since the retirement may be recorded only there.
    for suffix in ("", "-shm", "-wal"):
        Path(f"{old}{suffix}").unlink(missing_ok=True)
    shutil.rmtree(f"{old}-listeners", ignore_errors=True)


def _opened(path: Path) -> contextlib.closing[apsw.Connection]:
    connection = apsw.Connection(str(path))
    connection.set_busy_timeout(BUSY_SECONDS * 1000)
    return contextlib.closing(connection)


def _tables(connection: apsw.Connection, schema: str = "main") -> list[str]:
    query = f"SELECT name FROM {schema}.sqlite_schema WHERE type = 'table' AND name NOT GLOB ?"
    return [str(name) for (name,) in connection.execute(query, ("sqlite_*",))]


def _retire(store: apsw.Connection) -> tuple[str, int]:
    """Returns its id, and the format that it had."""
    store.execute("PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
    if (version := store.pragma("user_version")) != _RETIRED_FORMAT:
        refusal = _REFUSAL.replace("'", "''")
        for table in _tables(store):
            for change in ("INSERT", "UPDATE", "DELETE"):
                store.execute(
                    f"CREATE TRIGGER retired_{table}_{change} BEFORE {change} ON {table}"
                    f" BEGIN SELECT RAISE(ABORT, '{refusal}'); END"
                )
        store.execute("CREATE TABLE retired (id TEXT, format INTEGER)")
        store.execute("INSERT INTO retired VALUES (?, ?)", (uuid.uuid4().hex, version))
        store.pragma("user_version", _RETIRED_FORMAT)
    store.execute("COMMIT")
    store_id, version = store.execute("SELECT id, format FROM retired").get
    return store_id, version


def _copy_in_present_format(
    source: apsw.Connection, version: int, copy: Path, shared: SqliteDatabase
) -> None:
    with _opened(copy) as target:
        with target.backup("main", source, "main") as backup:
            backup.step()
        with target:
            triggers = "SELECT name FROM sqlite_schema WHERE name GLOB 'retired_*'"
            for (name,) in target.execute(triggers).fetchall():
                target.execute(f"DROP TRIGGER {name!s}")
            target.execute("DROP TABLE retired")
            target.pragma("user_version", version)
    SqliteDatabase(copy, shared.clock, shared.policies).close()


def _add_rows(shared: Path, copy: Path, store_id: str, worktree: Path) -> None:
    with _opened(shared) as store:
        store.execute("ATTACH ? AS old", (str(copy),))
        store.execute("PRAGMA synchronous = FULL; BEGIN IMMEDIATE")
        store.execute(_CLASHING_TREES)
        if clashing := [str(name) for (name,) in store.execute("SELECT id FROM clashing")]:
            _set_aside(copy, shared.with_name(f"runs-{store_id[:8]}.db"), clashing, worktree)
            _drop_runs(store, "old", "IN (SELECT id FROM clashing)")
        had_runs = store.execute("SELECT count(*) FROM main.runs").get
        store.execute(_MAKE_ROOM, {"worktree": worktree.as_uri(), "suffix": f"-{store_id[:8]}"})
        for table in _tables(store, "old"):
            if table not in _NOT_TAKEN:
                _add_table(store, table)
        if had_runs:
            store.execute(_IN_ORDER_OF_CREATION)
        store.execute("INSERT INTO main.imported_stores VALUES (?)", (store_id,))
        store.execute("COMMIT")


def _add_table(store: apsw.Connection, table: str) -> None:
    """Numbered rows go after those that are there."""
    columns = store.execute(f"SELECT name, type, pk FROM pragma_table_info('{table}')").fetchall()
    keys = [(name, kind) for name, kind, place_in_key in columns if place_in_key]
    values = {str(name): str(name) for name, _, _ in columns}
    if len(keys) == 1 and keys[0][1] == "INTEGER":
        number = str(keys[0][0])
        last = store.execute(f"SELECT coalesce(max({number}), 0) FROM main.{table}").get
        values[number] = f"{number} + {last}"
    store.execute(
        f"INSERT INTO main.{table} ({', '.join(values)})"
        f" SELECT {', '.join(values.values())} FROM old.{table} WHERE true ON CONFLICT DO NOTHING"
    )


def _set_aside(copy: Path, place: Path, run_ids: list[str], worktree: Path) -> None:
    """A run's id is in its receipt and its branch, so it cannot be given another."""
    draft = copy.with_name("aside.db")
    shutil.copyfile(copy, draft)
    with _opened(draft) as aside, aside:
        aside.execute("CREATE TEMP TABLE staying (id TEXT)")
        aside.executemany("INSERT INTO staying VALUES (?)", [(name,) for name in run_ids])
        _drop_runs(aside, "main", "IN (SELECT id FROM runs EXCEPT SELECT id FROM staying)")
        aside.execute("DELETE FROM schedules")
    draft.replace(place)
    logging.getLogger(__name__).warning(
        "agentsam: %s of %s has the id of a run from another worktree. To reach such runs, set"
        " AGENTSAM_DATABASE_URL=sqlite:///%s",
        run_ids[0],
        worktree,
        place,
    )


def _drop_runs(store: apsw.Connection, schema: str, chosen: str) -> None:
    columns = dict.fromkeys((*_BY_RUN, "signals"), "run_id")
    for table, column in (columns | {"releases": "origin_id", "runs": "id"}).items():
        store.execute(f"DELETE FROM {schema}.{table} WHERE {column} {chosen}")
