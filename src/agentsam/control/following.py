"""Reading on from a cursor, in one run's journal or in those of its whole tree.

A run's cursor is the last `seq`. A tree's lists one for each member, oldest first and joined by
dots, with `e` for a member that has ended and been read to its end, and `*N` for N alike.
"""

import heapq
import re
from itertools import groupby
from typing import NamedTuple

from agentsam.contracts.errors import invalid
from agentsam.contracts.records import Event
from agentsam.store import journal
from agentsam.store.database import Tx
from agentsam.store.reading import positions

Cursor = tuple[int, ...]
_BATCH = 200
_ENDED = 2**62
_PART = re.compile(r"(e|-1|[0-9]{1,10})(?:\*([0-9]{1,6}))?")
_MAX_MEMBERS = 1_000_000


class EventBatch(NamedTuple):
    events: list[tuple[str, Event]]
    """Each with the cursor that resumes after it."""
    cursor: Cursor
    more: bool
    ended: bool


def parse_cursor(text: str, descendants: bool) -> Cursor:
    seqs: list[int] = []
    for part in text.split("."):
        match = _PART.fullmatch(part)
        if not match or len(seqs) > _MAX_MEMBERS or not (descendants or text == match[1]):
            raise invalid(f"{text!r:.80} is not the id of an event of this stream.")
        seqs += [_ENDED if match[1] == "e" else int(match[1])] * int(match[2] or 1)
    return tuple(seqs)


def _format(seqs: list[int]) -> str:
    runs = (("e" if seq == _ENDED else str(seq), len(list(same))) for seq, same in groupby(seqs))
    return ".".join(mark if count == 1 else f"{mark}*{count}" for mark, count in runs)


def read_on(tx: Tx, run_id: str, descendants: bool, cursor: Cursor) -> EventBatch:
    members = positions.of_run(tx, run_id, descendants)
    seqs = [*cursor[: len(members)], *[-1] * (len(members) - len(cursor))]
    journals, room = [], _BATCH
    for place, member in enumerate(members):
        if room and seqs[place] < member.seq:
            found = journal.events(tx, member.run_id, seqs[place], room)
            journals.append([(place, event) for event in found])
            room -= len(found)
    events = []
    for place, event in heapq.merge(*journals, key=lambda entry: entry[1].created_at):
        is_last = place and members[place].ended and event.seq == members[place].seq
        seqs[place] = _ENDED if is_last else event.seq
        events.append((_format(seqs), event))
    more = any(seq < member.seq for seq, member in zip(seqs, members, strict=True))
    return EventBatch(
        events, tuple(seqs), more, not more and all(member.ended for member in members)
    )
