"""A result as commits, and as a branch, in the user's repository."""

import subprocess
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from agentsam.contracts.errors import AgentsamError
from agentsam.system.git import git, join_paths, setting, split_paths, try_git
from agentsam.system.project import Project
from agentsam.trees.objects import (
    EXECUTABLE,
    FILE,
    LINK,
    OUR_IDENTITY,
    SUBMODULE,
    Entry,
    Objects,
    edit_tree,
    list_tree,
    write_blobs,
)
from agentsam.trees.paths import folders_of
from agentsam.trees.refs import create_ref, resolve
from agentsam.trees.screening import stand_ins
from agentsam.trees.snapshots import Snapshots, Start

Edits = dict[str, Entry | None]
_DIRTY_START = "Uncommitted changes at the start of the run"
_IN_SUBMODULE = "Changes made by agentsam"
_REWRITING = ("filter", "ident", "working-tree-encoding")
_SIGNING_SECONDS = 60


@dataclass(frozen=True)
class Published:
    branch: str
    commit: str
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Stored:
    """Trees of the user's repository, or of one submodule."""

    head: str | None
    at_head: str
    at_start: str
    result: str
    submodule_tips: dict[str, str]
    """The commits that were made inside submodules."""


def publish_branch(
    project: Project, start: Start, tree: str, branch: str, message: str
) -> Published:
    """A branch that already holds something else is never moved. See `free_name` for its name."""
    if left_out := stand_ins(Objects(project, ""), start.tree, tree):
        path, what = left_out[0]
        raise AgentsamError("conflict", f"No branch was made, since {path} held {what}.")
    root, caveats = project.root, []
    stored, name = _as_git_stores(project, start, tree), free_name(root, branch)
    is_signed = setting(root, "commit.gpgSign")
    if existing := resolve(root, f"refs/heads/{name}"):
        if resolve(root, f"{existing}^{{tree}}") != stored.result:
            raise AgentsamError("conflict", f"The branch {name} exists and holds other work.")
        if is_signed and b"\ngpgsig" not in git("cat-file", "commit", existing, cwd=root):
            caveats.append("The commit is not signed: signing failed in an earlier attempt.")
    try:
        tip = existing or _commits(root, stored, message, is_signed=is_signed)
    except AgentsamError as error:
        tip = _commits(root, stored, message)
        caveats.append(f"The commit is not signed: {error.message}")
    for path, commit in stored.submodule_tips.items():
        inner = free_name(root / path, branch)
        if not resolve(root / path, f"refs/heads/{inner}"):
            create_ref(project, f"refs/heads/{inner}", commit, path)
        caveats.append(f"The submodule {path} has a new commit on {inner}; push that too.")
    if not existing:
        create_ref(project, f"refs/heads/{name}", tip)
    return Published(name, tip, caveats)


def free_name(root: Path, branch: str) -> str:
    """Git cannot have both `agentsam` and `agentsam/ID`, so the second becomes `agentsam-ID`."""
    listing = git("for-each-ref", "--format=%(refname:strip=2)", "refs/heads/", cwd=root)
    return name_among(set(listing.decode(errors="replace").split("\n")), branch)


def name_among(names: set[str], branch: str) -> str:
    flat = branch.replace("/", "-")
    is_blocked = any(
        name.startswith(f"{branch}/") or branch.startswith(f"{name}/") for name in names
    )
    return flat if is_blocked or (flat in names and branch not in names) else branch


def commit_tree(project: Project, start: Start, tree: str, message: str) -> str:
    """A commit in the user's repository, on no branch. A dirty start is its parent."""
    return _commits(project.root, _as_git_stores(project, start, tree), message)


def recommit(project: Project, commit: str, parents: list[str], message: str) -> str:
    """The tree of `commit` on other parents, signed where that is asked for and works."""
    root, tree = project.root, f"{commit}^{{tree}}"
    make = partial(_commit, root, tree, parents, message, identity=_identity(root))
    try:
        return make(is_signed=bool(setting(root, "commit.gpgSign")))
    except AgentsamError:
        return make()


def branch_holds(project: Project, branch: str, start: Start, tree: str) -> bool:
    held = resolve(project.root, f"refs/heads/{branch}^{{tree}}")
    return held is not None and held == _as_git_stores(project, start, tree).result


def _identity(root: Path) -> dict[str, str]:
    is_known = not any(
        try_git("var", f"GIT_{role}_IDENT", cwd=root).returncode for role in ("AUTHOR", "COMMITTER")
    )
    return {} if is_known else OUR_IDENTITY


def _commits(root: Path, stored: _Stored, message: str, *, is_signed: bool = False) -> str:
    commit = partial(_commit, root, identity=_identity(root), is_signed=is_signed)
    parents = [stored.head] if stored.head else []
    if stored.at_start != stored.at_head:
        parents = [commit(stored.at_start, parents, _DIRTY_START)]
    return commit(stored.result, parents, message)


def _commit(
    root: Path,
    tree: str,
    parents: list[str],
    message: str,
    *,
    identity: dict[str, str],
    is_signed: bool = False,
) -> str:
    flags = [word for parent in parents for word in ("-p", parent)]
    arguments = ("commit-tree", "-S" if is_signed else "--no-gpg-sign", *flags, tree)
    body = f"{message.strip()}\n".replace("\0", "").encode(errors="replace")
    try:
        limit = _SIGNING_SECONDS if is_signed else None
        done = try_git(*arguments, cwd=root, stdin=body, env=identity, timeout=limit)
    except subprocess.TimeoutExpired:
        late = f"the signing program did not answer in {_SIGNING_SECONDS} seconds."
        raise AgentsamError("git_failed", late) from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise AgentsamError("git_failed", f"git commit-tree failed: {reason}")
    return done.stdout.decode().strip()


def _as_git_stores(project: Project, start: Start, tree: str) -> _Stored:
    return _Translation(project, start, tree).stored("", start.head)


class _Translation:
    """From snapshots, which hold the bytes on disk and the files of submodules, to git's trees."""

    def __init__(self, project: Project, start: Start, tree: str) -> None:
        self._project = project
        self._start = start
        self._objects = Objects(project, "")
        self._before = self._objects.entries(start.tree)
        self._after = self._objects.entries(tree)
        self._changed = [c.path for c in Snapshots(project, "").changes(start.tree, tree)]

    def stored(self, place: str, head: str | None) -> _Stored:
        """`place` is a submodule's path, or empty for the top."""
        root, prefix = self._project.root / place, f"{place}/" if place else ""
        run = partial(git, cwd=root)
        dirty = self._own(place, self._start.dirty)
        if head and not resolve(root, f"{head}^{{tree}}"):  # a run of 0.1.0 has no pin
            head = resolve(root, "HEAD")
            dirty = [*self._own(place, list(self._before)), *(list_tree(run, head) if head else ())]
        at_head = (run("rev-parse", f"{head}^{{tree}}") if head else run("mktree")).decode().strip()
        first: Edits = {}
        then: Edits = {}
        tips: dict[str, str] = {}
        for path in (path for path in self._start.submodules if self._owner(path) == place):
            name = path.removeprefix(prefix)
            first[name], then[name], made = self._submodule(path)
            tips |= made

        def added(onto: str, entries: dict[str, Entry], names: list[str]) -> Edits:
            present = {name: entries[prefix + name] for name in names if prefix + name in entries}
            earlier = {name: self._before.get(prefix + name) for name in present}
            chosen = {n for n, was in earlier.items() if not was or was.mode != present[n].mode}
            return {**dict.fromkeys(names), **_added(self._objects, root, onto, present, chosen)}

        at_start = edit_tree(run, at_head, added(at_head, self._before, dirty) | first)
        changes = added(at_start, self._after, self._own(place, self._changed))
        return _Stored(head, at_head, at_start, edit_tree(run, at_start, then | changes), tips)

    def _submodule(self, path: str) -> tuple[Entry, Entry | None, dict[str, str]]:
        """Its entry at the start and in the result, and the commits that were made for them."""
        root, head = self._project.root / path, self._start.submodules[path]
        is_changed = any(name.startswith(f"{path}/") for name in self._changed)
        is_dirty = any(name.startswith(f"{path}/") for name in self._start.dirty)
        untouched = Entry(SUBMODULE, head)
        if not (is_changed or is_dirty):
            return untouched, untouched, {}
        if is_changed and not any(name.startswith(f"{path}/") for name in self._after):
            return untouched, None, {}
        if not ((root / ".git").exists() and resolve(root, f"{head}^{{commit}}")):
            message = f"The submodule {path} has changes, and {root} lacks the commit before them."
            raise AgentsamError("conflict", f"{message} Run `git submodule update --init` there.")
        stored = self.stored(path, head)
        # Always the same commits, so that the branch can be compared with the tree later.
        seconds = git("log", "-1", "--no-show-signature", "--format=%ct", head, cwd=root).decode()
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{int(seconds)} +0000")
        commit = partial(_commit, root, identity=OUR_IDENTITY | dates)
        first = last = head
        if stored.at_start != stored.at_head:
            first = last = commit(stored.at_start, [head], _DIRTY_START)
        if stored.result != stored.at_start:
            last = commit(stored.result, [first], _IN_SUBMODULE)
        made = stored.submodule_tips | ({} if last == head else {path: last})
        return Entry(SUBMODULE, first), Entry(SUBMODULE, last), made

    def _owner(self, path: str) -> str:
        return next((f for f in folders_of(path) if f in self._start.submodules), "")

    def _own(self, place: str, paths: list[str]) -> list[str]:
        """Those that belong to the repository at `place`, as it names them."""
        prefix = f"{place}/" if place else ""
        return [path.removeprefix(prefix) for path in paths if self._owner(path) == place]


def _added(
    objects: Objects, root: Path, onto: str, entries: dict[str, Entry], chosen_modes: set[str]
) -> dict[str, Entry]:
    """What `git add` would store for these files of a snapshot, on top of the tree `onto`.

    Filters run in the user's working tree under the user's attributes, so a run cannot choose
    what is executed here. The run itself set the modes of `chosen_modes`.
    """
    run = partial(git, cwd=root)
    if not entries:
        return {}
    before = list_tree(run, onto)
    contents = dict(zip(entries, objects.contents(e.id for e in entries.values()), strict=True))
    fields = split_paths(
        run("check-attr", "-z", "--stdin", "text", *_REWRITING, stdin=join_paths(entries))
    )
    attributes = dict(zip(zip(fields[::3], fields[1::3], strict=True), fields[2::3], strict=True))

    def is_converted(path: str) -> bool:
        if entries[path].mode == LINK:
            return False
        if any(attributes[path, name] not in ("unspecified", "unset") for name in _REWRITING):
            return True
        if b"\r\n" not in contents[path]:
            return False
        # Where git only guesses that a file is text, it keeps line endings that were committed.
        is_guessed = attributes[path, "text"] != "set" and path in before
        return not (is_guessed and b"\r\n" in run("cat-file", "blob", before[path].id))

    blobs = {
        path: run("hash-object", "-w", "--stdin", f"--path={path}", stdin=content).decode().strip()
        for path, content in contents.items()
        if is_converted(path)
    }
    plain = [path for path in entries if path not in blobs]
    blobs |= zip(plain, write_blobs(run, [contents[path] for path in plain]), strict=True)
    trusts_modes, edits = setting(root, "core.fileMode", default=True), {}
    for path, (mode, _) in entries.items():
        if not trusts_modes and mode != LINK and path not in chosen_modes:
            mode = EXECUTABLE if path in before and before[path].mode == EXECUTABLE else FILE
        edits[path] = Entry(mode, blobs[path])
    return edits
