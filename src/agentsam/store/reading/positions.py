"""How far journals have grown, for those who follow many at once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentsam.store.database import Row, Tx, placeholders

_HEAD = "(SELECT max(seq) FROM events WHERE run_id = runs.id)"
_IDS_AT_ONCE = 1000


class Position(NamedTuple):
    run_id: str
    seq: int
    ended: bool


def of_run(tx: Tx, run_id: str, descendants: bool) -> list[Position]:
    """In the order of their creation, so a member keeps its place for ever. Empty if pruned."""
    select = f"SELECT id, parent_id, root_id, {_HEAD}, completed_at FROM runs"
    rows = tx.rows(f"{select} WHERE id = ?", run_id)
    if rows and descendants:
        rows += tx.rows(
            f"{select} WHERE root_id = ? AND parent_id IS NOT NULL AND kind <> 'cleanup'"
            " ORDER BY serial",
            rows[0][2],
        )
    found: dict[str, Position] = {}
    for member, parent_id, _, seq, completed_at in rows:
        if not found or parent_id in found:
            found[member] = Position(member, seq, completed_at is not None)
    return list(found.values())


def of_runs(tx: Tx, run_ids: Sequence[str]) -> dict[str, int]:
    return dict(_among(tx, f"SELECT id, {_HEAD} FROM runs WHERE id IN ({{}})", run_ids))


def below_roots(tx: Tx, root_ids: Sequence[str]) -> dict[str, int]:
    """The number of events in each tree, less those of its root."""
    query = (
        f"SELECT root_id, sum({_HEAD} + 1) FROM runs WHERE root_id IN ({{}})"
        " AND parent_id IS NOT NULL GROUP BY root_id"
    )
    return {root_id: int(count) for root_id, count in _among(tx, query, root_ids)}


def _among(tx: Tx, query: str, ids: Sequence[str]) -> Iterator[Row]:
    for first in range(0, len(ids), _IDS_AT_ONCE):
        some = ids[first : first + _IDS_AT_ONCE]
        yield from tx.rows(query.format(placeholders(some)), *some)
