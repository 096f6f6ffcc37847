"""The shapes in which an ecosystem, its languages and its test runners are described."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from tree_sitter import Node

Result = Literal["passed", "failed", "skipped"]
NOTHING = r"(?!)"
"""A pattern that never matches."""


class Files(Protocol):
    @property
    def paths(self) -> Collection[str]: ...

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        ...


@dataclass(frozen=True)
class Detected:
    gate: str
    source: str
    """The file that gave it away."""
    setup: str | None = None
    fetch: str | None = None
    """Brings what the gate would download by itself, for a machine whose caches are empty."""


class Case(NamedTuple):
    """One line of a runner's report."""

    id: str
    """As `ids` describes."""
    result: Result | Literal["uncollected"]
    """The id of an uncollected case is only a place, whose tests could not be loaded or built."""


@dataclass(frozen=True)
class Request:
    """What a runner's hook is told about one run of a gate."""

    words: Collection[str]
    """Of the gate's command, and of the scripts that it runs."""
    chosen: Sequence[str] | None = None
    """The only tests to run. A runner that cannot narrow its run may run more."""
    known: Sequence[str] = ()
    """Every test that the gate is known to have."""
    paths: Collection[str] = ()
    """The files of the tree."""


@dataclass(frozen=True)
class Hook:
    """Shell that surrounds a gate, so that a runner reports however it is started.

    `$hooks` is a folder that holds `files`, and `$hooks/bin` leads the PATH. The runner's report
    goes to the file `$report`.
    """

    before: str = ""
    after: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    variables: Sequence[str] = ()
    """Those that `before` exports, for programs that pass on only what they are told to."""


@dataclass(frozen=True)
class Reading:
    """What a gate left behind."""

    report: bytes
    output: str
    files: Files
    folders: Sequence[str] = ()
    """Those in which the gate starts this runner, as far as its command shows."""


@dataclass(frozen=True)
class Runner:
    name: str
    programs: tuple[str, ...]
    hook: Callable[[Request], Hook]
    read: Callable[[Reading], Sequence[Case] | None]
    """None if this runner did not run."""
    settings: tuple[str, ...] = ()
    """Patterns of the files that configure it, when a gate uses one of its programs."""
    noise: str = NOTHING
    """Lines of output that its hook causes, which would bury the failures."""


@dataclass(frozen=True)
class Language:
    """Syntax nodes are named as tree-sitter names them. Patterns are regular expressions."""

    name: str
    suffixes: tuple[str, ...]
    functions: frozenset[str]
    early_return: Callable[[Node], str | None]
    """A statement that makes this function return a default at once, and still compile."""
    assertion: str
    """Matches what is called, in a call that asserts."""
    test: str
    """Matches the head of a function that a runner would take for a test."""
    skip: str
    under_test: str
    """Product code that asks whether it is being tested, or reaches into the runner."""
    suppression: str = NOTHING
    early_exit: str = NOTHING
    examples: Callable[[str], Iterable[str]] = lambda _: ()
    """What the examples in a file's documentation expect."""
    inline_tests: Callable[[Node], Iterable[tuple[str, int, int]]] | None = None
    """The bytes of a source file that are tests, each with the block that it stands in. Every block
    also gives an empty span at its end."""
    comment: str = "//"


@dataclass(frozen=True)
class Ecosystem:
    """Patterns of files are shell globs for a file's name, or for the end of its path."""

    name: str
    detect: Callable[[Files], Detected | None]
    signs: tuple[str, ...] = ()
    """A tree with one of these files gets the hooks of the runners."""
    runners: tuple[Runner, ...] = ()
    languages: tuple[Language, ...] = ()
    tests: str = NOTHING
    """A regular expression for the names of its test files."""
    settings: tuple[str, ...] = ()
    """Protected whatever the gate is."""
    tools: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The settings of programs that are no runners, protected when a gate uses the program."""
    installers: Mapping[str, str] = field(default_factory=dict)
    """How to install each program that a `setup` may use, and that its toolchain lacks."""
    linters: tuple[str, ...] = ()
    """Programs that only read the code."""
    manifests: tuple[str, ...] = ()
    lock_files: tuple[str, ...] = ()
    runner_settings: Callable[[str, str, Collection[str]], Mapping[str, Any]] = lambda *_: {}
    """From a manifest's name, its text and the gate's words: the parts that steer the runner."""
    missing_module: str = NOTHING
    """Finds the name of a dependency that could not be loaded, in a gate's output."""
    out_of_reach: Callable[[str, Files], str | None] = lambda *_: None
    """From what `missing_module` matched: the remedy, if that module is in the tree after all."""
