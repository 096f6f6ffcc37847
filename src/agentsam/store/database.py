"""What a dialect must provide."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from importlib.resources import files
from typing import Any, Literal, TypeVar

from agentsam.contracts.errors import AgentsamError
from agentsam.contracts.policies import Policies

T = TypeVar("T")
Row = tuple[Any, ...]
Topic = Literal["work", "journal"]


class Tx(ABC):
    """One transaction. Statements use `?` placeholders."""

    now: int
    skipped = False
    """Something was passed over because another transaction had it locked."""
    posted = False
    """Something was put in the outbox."""
    worktree: str | None = None
    """Where runs that this process starts belong, in a store that worktrees share."""

    def __init__(self, policies: Policies) -> None:
        self.policies = policies
        self.topics: set[Topic] = set()
        """Who is to be woken once this has committed."""
        self.appended: list[Row] = []
        """The fields of each event that was journalled."""
        self.next_seqs: dict[str, int] = {}
        """Where the journals of locked runs go on, so that they need not be asked again."""
        self.fenced: dict[str, Any] = {}
        """Running runs that were locked and read ahead, until they move."""

    @abstractmethod
    def rows(self, sql: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def lock(self, name: str) -> None:
        """Make other transactions that name the same thing wait for this one."""

    @abstractmethod
    def lock_tree(self, run_id: str) -> None:
        """Lock the whole tree that holds the run, so parents and children cannot deadlock."""

    def try_lock_tree(self, run_id: str) -> bool:
        """Like `lock_tree`, but False at once if another transaction has it."""
        return True

    def unlocked_runs(self, columns: str, rest: str, *parameters: Any) -> list[Row]:
        """`SELECT columns FROM runs rest`, locking their trees and passing over locked ones."""
        return self.rows(f"SELECT {columns} FROM runs {rest}", *parameters)

    def skipping_locked(self, query: str) -> str:
        """The query, made to lock its rows and to pass over those that are locked."""
        return query

    def run(self, sql: str, *parameters: Any) -> None:
        self.rows(sql, *parameters)

    def add_event(self, *row: Any) -> None:
        self.run("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def row(self, sql: str, *parameters: Any) -> Row | None:
        rows = self.rows(sql, *parameters)
        return rows[0] if rows else None

    def value(self, sql: str, *parameters: Any) -> Any:
        rows = self.rows(sql, *parameters)
        return rows[0][0] if rows else None

    def column(self, sql: str, *parameters: Any) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]


class Listener(ABC):
    """Readable soon after any process commits something on its topic. It may miss a commit."""

    @abstractmethod
    def fileno(self) -> int: ...

    @abstractmethod
    def drain(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


class Database(ABC):
    """Safe to share between threads. Its own failures have codes that start with `store_`."""

    policies: Policies
    spans_hosts = False
    observers: tuple[Callable[[Tx], None], ...] = ()
    """Called after each commit by this process. They neither block nor raise."""

    @abstractmethod
    def write_each(self, transitions: Sequence[Callable[[Tx], Any]]) -> list[Any]:
        """Commit together. One that raises is undone alone, and its error takes its place.

        A transition may be called again before it commits, so it changes nothing but the store.
        """

    @abstractmethod
    def read(self, query: Callable[..., T], *arguments: Any) -> T:
        """Call `query(tx, *arguments)` on one consistent view."""

    @abstractmethod
    def listen(self, topic: Topic) -> Listener: ...

    @abstractmethod
    def close(self) -> None: ...

    def shrink(self) -> None:  # noqa: B027
        """Give the space of deleted rows back to the disk, unless the database does so itself."""

    def ping(self) -> None:
        """For health checks: raises if the store cannot be reached, without waiting for it."""
        self.read(lambda tx: tx.value("SELECT 1"))

    def write(self, transition: Callable[..., T], *arguments: Any) -> T:
        """Call `transition(tx, *arguments)` and return once it is durable."""
        (outcome,) = self.write_each([lambda tx: transition(tx, *arguments)])
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]


def placeholders(values: Sized) -> str:
    return ", ".join("?" * len(values))


def among(values: Sequence[str]) -> tuple[str, list[str]]:
    """`(?, ...)` and its parameters, padded so that a few statements serve lists of any length."""
    padding = (1 << (len(values) - 1).bit_length()) - len(values)
    padded = [*values, *[values[-1]] * padding]
    return f"({placeholders(padded)})", padded


def migrations_after(version: int) -> list[str]:
    """The scripts that a store at `version` lacks. Each one raises the version by one.

    They are in SQLite's types, which postgres/schema.py translates.
    """
    folder = files(__package__) / "migrations" / "sqlite"
    scripts = sorted(folder.iterdir(), key=lambda script: script.name)
    if version > len(scripts):
        raise AgentsamError(
            "store_too_new",
            f"The store has format {version} and this agentsam reads up to {len(scripts)};"
            " upgrade agentsam.",
        )
    return [script.read_text("utf-8") for script in scripts[version:]]
