"""The stop hook: what one conversation with an agent has changed, judged when it wants to stop.

A prompt notes the working tree, and a stop judges the working tree against the first such note.
What the person edits between two turns is merged into the note, and so is what a pull or a change
of branch brings, so the agent never answers for either.
"""

import json
import time
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel

from agentsam.contracts.checking import CheckRequest, CheckResult
from agentsam.control.checking.arrivals import HeadLog, with_arrivals
from agentsam.system.project import Project
from agentsam.trees.snapshots import Snapshots, Start

MOST_VETOES = 3
_KEPT_SECONDS = 7 * 24 * 3600


class _Note(BaseModel):
    start: Start
    left: str | None = None
    """The tree at the last stop that was let through, until the next prompt."""
    settled: str | None = None
    """The tree that the person has been told about, or has left themselves."""
    vetoed: str | None = None
    vetoes: int = 0
    moves: int = 0
    """How much of git's log of HEAD is accounted for in these trees."""


@dataclass(frozen=True)
class Ruling:
    result: CheckResult
    is_veto: bool


class HookConversation:
    def __init__(self, project: Project, session_id: str) -> None:
        digest = sha256(f"{project.url} {session_id}".encode(errors="replace")).hexdigest()
        self._project = project
        self._file = project.ensure_state() / "conversations" / f"conversation-{digest[:24]}.json"
        self._snapshots = Snapshots(project, self._file.stem)

    @property
    def has_begun(self) -> bool:
        return self._file.exists()

    def begin_turn(self) -> None:
        if not self.has_begun:
            self._forget_old_ones()
            self._write(_Note(start=self._snapshots.capture(), moves=len(self._log())))
            return
        note = self._read()
        if note.left is None:  # the turn before was vetoed or interrupted, and goes on
            return
        now, start = self._snapshots.capture(), note.start
        if now.tree != note.left:
            merge = self._snapshots.merge(note.left, start.tree, now.tree)
            start = now if merge.conflicts else replace(now, tree=merge.tree)
        self._write(_Note(start=start, settled=now.tree, moves=len(self._log())))

    def stop(self, request: CheckRequest) -> Ruling | None:
        """None where there is nothing new to judge."""
        now = self._snapshots.capture()
        note, tree = self._with_arrivals(self._read(), now), now.tree
        let_through = _Note(start=note.start, left=tree, settled=tree, moves=note.moves)
        if tree in (note.start.tree, note.settled):
            self._write(let_through)
            return None
        # Slow to load, and a turn that changed nothing should not wait for them.
        from agentsam.control.checking.running import check_since, open_for_checks
        from agentsam.control.checking.verdict import can_be_mended

        app = open_for_checks(self._project.root)
        try:
            result = check_since(app, request, note.start, "what this conversation changed")
        except Exception:
            self._write(let_through)
            raise
        finally:
            app.close()
        # An agent that was told of a concern and changed nothing stands by its work.
        stands_by_it = result.outcome == "needs_person" and tree == note.vetoed
        is_veto = can_be_mended(result) and note.vetoes < MOST_VETOES and not stands_by_it
        vetoed = _Note(start=note.start, vetoed=tree, vetoes=note.vetoes + 1, moves=note.moves)
        self._write(vetoed if is_veto else let_through)
        return Ruling(result, is_veto)

    def _log(self) -> HeadLog:
        return HeadLog(self._project.root)

    def _with_arrivals(self, note: _Note, now: Start) -> _Note:
        log = self._log()
        moves, start = log.moves_after(note.moves), note.start
        if (tree := with_arrivals(self._snapshots, start.tree, moves)) != start.tree:
            start = replace(now, tree=tree)
        settled = note.settled and with_arrivals(self._snapshots, note.settled, moves)
        return note.model_copy(update={"start": start, "settled": settled, "moves": len(log)})

    def _read(self) -> _Note:
        return _Note.model_validate(json.loads(self._file.read_bytes()))

    def _write(self, note: _Note) -> None:
        self._file.parent.mkdir(exist_ok=True)
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(note.model_dump()))
        draft.replace(self._file)

    def _forget_old_ones(self) -> None:
        for file in self._file.parent.glob("*.json"):
            if _age(file) > _KEPT_SECONDS:
                Snapshots(self._project, file.stem).release()
                file.unlink(missing_ok=True)


def _age(file: Path) -> float:
    try:
        return time.time() - file.stat().st_mtime
    except FileNotFoundError:  # another conversation has removed it
        return 0
