"""The one control API. `LocalControl` has it on a store, and `RemoteControl` on a server.

A call takes a run's id or its unique start, and returns the JSON of the matching HTTP route.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from agentsam.contracts.policies import Budget
    from agentsam.contracts.requests import TaskRequest
    from agentsam.system.authored_files import AuthoredFile
    from agentsam.system.project import Project

Wire = dict[str, Any]


class Ledger(Protocol):
    """What people have said about runs."""

    def record(
        self,
        run_id: str,
        *,
        verdict: str | None = None,
        outcome: str | None = None,
        preference: str | None = None,
        note: str | None = None,
        attachments: Mapping[str, bytes] = {},
    ) -> Wire: ...

    def entries(
        self,
        run_id: str | None = None,
        kinds: Sequence[str] = (),
        before: int | None = None,
        limit: int = 50,
    ) -> list[Wire]: ...

    def attachment(self, sha256: str) -> bytes: ...

    def analyse(self, since: str | None = None, by: str | None = None) -> Wire: ...


class Control(Protocol):
    @property
    def url(self) -> str | None:
        """The server's, or None for a store that this process opens."""

    @property
    def project(self) -> Project:
        """The checkout that the caller's paths are relative to, and that `apply` changes."""

    @property
    def ledger(self) -> Ledger: ...

    # Starting and working

    def start(self, request: TaskRequest, file: AuthoredFile | None = None) -> str: ...

    def preview(self, request: TaskRequest, file: AuthoredFile | None = None) -> Wire: ...

    def attend(self, run_id: str, *, wait: bool, on_change: Callable[[], None]) -> None:
        """Stay until the run ends or, unless `wait`, until it needs someone or a long time."""

    def retry(
        self,
        run_id: str,
        budget: Budget | None = None,
        *,
        note: str | None = None,
        revisions: int | None = None,
    ) -> str:
        """A task that was not accepted goes on from its last files, with more `revisions`."""

    def rebase(self, run_id: str, onto: str | None = None) -> str: ...

    def pull_request(self, run_id: str, base: str | None = None) -> str: ...

    def clean(
        self, run_ids: Sequence[str] = (), older_than: str = "14d", dry_run: bool = True
    ) -> list[Wire]: ...

    def cancel(self, run_id: str) -> Wire: ...

    # Reading, which changes neither a run nor a repository

    def resolve(self, prefix: str) -> str: ...

    def get(self, run_id: str) -> Wire: ...

    def runs(
        self,
        statuses: Sequence[str] = (),
        workflow: str | None = None,
        before: str | None = None,
        limit: int = 50,
        text: str | None = None,
        needs_person: bool = False,
    ) -> list[Wire]: ...

    def tree(self, run_id: str) -> Wire: ...

    def events(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Wire]: ...

    def follow(self, run_id: str, after: int = -1) -> Iterator[list[Wire]]: ...

    def artifacts(self, run_id: str) -> list[Wire]: ...

    def artifact(self, run_id: str, name: str) -> bytes: ...

    def state(self, run_id: str) -> Wire | None: ...

    def receipt(self, run_id: str) -> Wire: ...

    def knowledge_receipt(self, run_id: str) -> Wire: ...

    def diff(self, run_id: str, revision: int | None = None) -> Wire: ...

    def verify(self, run_id: str, rerun: bool = False) -> Wire: ...

    # Deciding

    def approve(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        note: str | None = None,
        tree: str | None = None,
    ) -> bool: ...

    def reject(
        self,
        run_id: str,
        wait: str | None = None,
        *,
        note: str | None = None,
        final: bool = False,
        tree: str | None = None,
    ) -> bool: ...

    def answer(self, run_id: str, value: Any, wait: str | None = None) -> None: ...

    def signal(
        self, run_id: str, key: str, payload: Any = None, dedupe_key: str | None = None
    ) -> bool: ...

    def apply(self, run_id: str, unaccepted: bool = False, unchecked: bool = False) -> Wire: ...
