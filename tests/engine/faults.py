"""Cuts a process off from its store at a chosen commit, which to the store is a crash."""

from agentsam import AgentsamError
from tests.engine.driving import database


class _Undo(BaseException):
    """Unlike an Exception, it undoes the whole transaction."""


class Fuse:
    """Counts the commits that journal something. Once blown, it lets nothing more through."""

    def __init__(self, app):
        self.commits = 0
        self.blown = False
        self._blow_at = None
        self._write_each = database(app).write_each
        database(app).write_each = self._guarded

    def blow(self, *, after_commits, committed):
        """The commit after that many more is lost or, if `committed`, made but never answered."""
        self._blow_at = self.commits + after_commits, committed

    def _guarded(self, transitions):
        counts = False

        def last(tx):
            nonlocal counts
            outcome = transitions[-1](tx)
            counts = "journal" in tx.topics
            if counts and self._blow_at == (self.commits, False):
                raise _Undo
            return outcome

        if not self.blown:
            try:
                outcomes = self._write_each([*transitions[:-1], last])
            except _Undo:
                self.blown = True
            else:
                if counts and self._blow_at == (self.commits, True):
                    self.blown = True  # and never False again, as a late heartbeat would have it
                self.commits += counts
        if self.blown:
            raise AgentsamError("store_unavailable", "The process has crashed.")
        return outcomes
