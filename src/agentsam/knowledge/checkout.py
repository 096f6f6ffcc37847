"""One working folder or run tree, joined to the index that its whole repository shares."""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import apsw

from agentsam.contracts.errors import AgentsamError
from agentsam.knowledge import history, indexing
from agentsam.knowledge.database import Head, IndexDatabase
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.indexing import IndexReport, Progress
from agentsam.knowledge.memory import Memories
from agentsam.knowledge.settings import Settings
from agentsam.knowledge.sources import Folder, Source, Tree
from agentsam.knowledge.survey import SourceSurvey
from agentsam.system.project import Project


class Changes(NamedTuple):
    merkle_root: str
    added: list[str]
    changed: list[str]
    removed: list[str]


class IndexedFolder:
    def __init__(self, project: Project, tree: str | None = None) -> None:
        self.project = project
        self._working = Folder(project)
        self.source: Source = Tree(project, tree) if tree else self._working
        self._head: Head | None = None
        self._opened: Generation | None = None

    @cached_property
    def settings(self) -> Settings:
        return self.project.section("knowledge", Settings)

    @cached_property
    def repository_id(self) -> str:
        """All worktrees of a repository have that of the main one."""
        shared = self.project.git_folder
        home = shared.parent if shared and shared.name == ".git" else self.project.root
        return "repo_" + sha256(bytes(home)).hexdigest()[:16]

    @cached_property
    def folder(self) -> Path:
        folder = self.project.ensure_state() / "knowledge"
        folder.mkdir(exist_ok=True)
        return folder

    @cached_property
    def database(self) -> IndexDatabase:
        return IndexDatabase(self.folder)

    @cached_property
    def memories(self) -> Memories:
        return Memories(self.folder)

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        """Failures of the disk or the index's file, as errors that say what to do."""
        try:
            yield
        except (apsw.CorruptError, apsw.NotADBError) as error:
            raise AgentsamError(
                "index_unavailable",
                f"The index is damaged ({error}). Delete index-* in {self.folder} to rebuild it.",
            ) from None
        except (apsw.Error, OSError) as error:
            raise AgentsamError("index_unavailable", f"The index failed: {error}.") from None

    def update(self, progress: Progress | None = None) -> IndexReport:
        with self.explained():
            with self.database.exclusive():
                history.update(self.database, self._working.name, self.project.root)
            return indexing.update(self.database, self.source, progress)

    def commits(self) -> history.CommitLog:
        """That of the working folder, as of the last update. A run's tree has none of its own."""
        return history.load(self.database, self._working.name)

    @contextlib.contextmanager
    def reading(self, source: str | None = None) -> Iterator[Generation | None]:
        """The published generation, which nothing can prune while it is being read."""
        with self.explained(), self.database.transaction("DEFERRED"):
            head = self.database.head(source or self.source.name)
            # A generation that was pruned and built again has its id, but other documents.
            if head != self._head:
                self._head = head
                self._opened = head and Generation(self.database, head)
            yield self._opened

    def changes(self, generation: Generation | None) -> Changes:
        """How the source differs from a generation. It hashes, but analyses and stores nothing."""
        survey = SourceSurvey(self.database, self.source)
        for _ in survey.new_content():
            pass
        manifest, _ = survey.manifest()
        now = dict(zip(manifest.paths, manifest.documents, strict=True))
        then = dict(zip(generation.paths, generation.documents, strict=True)) if generation else {}
        return Changes(
            survey.folders[0],
            [path for path in now if path not in then],
            [path for path in now if then.get(path, now[path]) != now[path]],
            [path for path in then if path not in now],
        )
