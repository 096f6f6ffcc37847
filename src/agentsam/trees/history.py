"""A checkout's own `.git`: the user's history, with HEAD at the start and the change staged.

It borrows the user's objects through git's alternates, so nothing is written there, and nothing is
copied unless they hold something private. Commands can change a `.git` that they see, and git obeys
its settings. So we run git only in a template outside the checkout, and give commands a copy.
"""

import os
import re
import shutil
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agentsam.system.git import git, join_paths, split_paths, try_git
from agentsam.trees.objects import NO_SETTINGS, OUR_IDENTITY, SUBMODULE, Objects, lay_out
from agentsam.trees.paths import files_among, folders_of, is_direct, remove
from agentsam.trees.snapshots import Start
from agentsam.trees.strays import holds_private

_OWN_CONFIG = """[user]
name = agentsam
email = agentsam@localhost
[commit]
gpgsign = false
[gc]
auto = 0
"""
_CARRIED = (
    r"^(core\.(autocrlf|eol|filemode|ignorecase|symlinks|abbrev)|remote\..*\.(url|fetch)"
    r"|branch\..*\.(remote|merge)|submodule\..*\.(url|active))$"
)
_LOGIN_IN_A_URL = re.compile(r"(?<=://)[^/]*@|\?.*")


class History:
    """The repositories of the checkout at `work`: the top one, and one for each submodule."""

    def __init__(
        self,
        objects: Objects,
        start: Start,
        root: Path,
        folder: Path,
        work: Path,
        hidden: Sequence[Path],
    ) -> None:
        self._objects = objects
        self._start = start
        self._work = work
        top = UserRepository(folder / "git-top", work)
        self.repositories = {"": top}
        """By their folders, which are empty for the top and else end with a slash."""
        if not top.borrow(root, start.head):
            top.invent(objects, start.tree)
            return
        for number, (path, commit) in enumerate(start.submodules.items()):
            inner = UserRepository(folder / f"git-{number}", work / path)
            if inner.borrow(root / path, commit):
                self.repositories[f"{path}/"] = inner
        private = [*hidden, *(root / path for path in start.private)]
        public = {entry.id for entry in objects.entries(start.tree).values()}
        for path, repository in self.repositories.items():
            if holds_private(root / path, private, public):
                repository.copy_reachable()

    def show(self, tree: str, objects_at: Path | None) -> None:
        """Give them to the checkout, which holds `tree`. See `mounts` for `objects_at`."""
        start, work = self._start, self._work
        differing = self._objects.git("diff-tree", "-r", "-z", "--name-only", start.tree, tree)
        changed = {*split_paths(differing), *(start.dirty if self.borrowed else ())}
        submodules = start.submodules if self.borrowed else {}
        # Rules that end in a slash miss a link which stands for the folder.
        links = "".join(f"\n/{path}" for path in start.ignored if (work / path).is_symlink())
        for path in submodules:
            if is_direct(work, f"{path}/.git"):
                (work / path).mkdir(parents=True, exist_ok=True)
        for number, (top, repository) in enumerate(self.repositories.items()):
            if not is_direct(work, f"{top}.git"):
                continue
            own = _owned_by(top, changed.difference(submodules), submodules)
            inner = _owned_by(top, submodules, submodules)
            repository.stage(own, {path: submodules[top + path] for path in inner})
            repository.hand_over(start.excludes + links, objects_at and objects_at / str(number))

    @property
    def borrowed(self) -> list[Path]:
        """The user's object folders, which commands must be able to read."""
        return [folder for own in self.repositories.values() for folder in own.borrowed]

    def mounts(self, objects_at: Path) -> Iterator[tuple[Path, Path]]:
        """Each of `borrowed`, and where to show it. The checkout may be covering its own place."""
        for number, repository in enumerate(self.repositories.values()):
            for order, folder in enumerate(repository.borrowed):
                yield folder, folder if order else objects_at / str(number)


class UserRepository:
    def __init__(self, template: Path, work: Path) -> None:
        self._template = template
        self._work = work
        self.borrowed: list[Path] = []
        """The user's object folders: its own, and then those that it borrows in turn."""

    def borrow(self, source: Path, head: str | None) -> bool:
        """Take the history of the working tree `source`. False if it has none that holds `head`."""
        if not head or not (source / ".git").exists():
            return False
        question = ("--git-path", "objects", "--git-path", "shallow", "--show-object-format")
        asked = try_git("rev-parse", *question, f"{head}^{{commit}}", cwd=source)
        if asked.returncode:
            return False
        objects, shallow, hashes, _ = os.fsdecode(asked.stdout).splitlines()
        config = _OWN_CONFIG + _carried_settings(source)
        if hashes != "sha1":
            config += "[core]\nrepositoryformatversion = 1\n"
            config += f"[extensions]\nobjectformat = {hashes}\n"
        lay_out(self._template, "")
        (self._template / "config").write_bytes(os.fsencode(config))
        (self._template / "info/attributes").unlink()
        if (source / shallow).exists():
            shutil.copy(source / shallow, self._template)
        self.borrowed = _with_alternates((source / objects).resolve())
        _point(self._template, self.borrowed[0])
        self._copy_refs(source, head)
        return True

    def copy_reachable(self) -> None:
        """In place of the borrowed objects, a copy of those that its own refs lead to."""
        own = self._template.with_name(f"{self._template.name}-objects")
        (own / "pack").mkdir(parents=True)
        packing = ("pack-objects", "-q", "--all", "--missing=allow-any", "--window=0")
        self._git(*packing, "--delta-base-offset", str(own / "pack/pack"))
        self.borrowed = [own]
        _point(self._template, own)

    def invent(self, objects: Objects, tree: str) -> None:
        """For where there is no history: the starting tree is the only commit."""
        lay_out(self._template, _OWN_CONFIG)
        with objects.writing():
            commit = objects.git("commit-tree", "-m", "Snapshot", tree, env=OUR_IDENTITY)
            pack = objects.git("pack-objects", "--revs", "--window=0", "--stdout", stdin=commit)
        self._git("index-pack", "--stdin", stdin=pack)
        (self._template / "packed-refs").write_bytes(commit.strip() + b" refs/heads/main\n")

    def stage(self, changed: Collection[str], submodules: Mapping[str, str]) -> None:
        """Make these paths, as they are on disk, all that differs from HEAD."""
        self._git("read-tree", "--reset", "HEAD")
        self._update("--force-remove", paths=changed)
        self._update("--add", "--replace", paths=files_among(self._work, changed))
        links = [f"{SUBMODULE} {commit}\t{path}" for path, commit in submodules.items()]
        if links:
            self._git("update-index", "-z", "--index-info", stdin=join_paths(links))
        self._git("update-index", "-q", "--ignore-submodules", "--refresh")
        # What still differs comes of the user's filters, such as LFS, or of a sparse checkout.
        differing = self._git("diff-files", "-z", "--name-only", "--ignore-submodules")
        self._update("--assume-unchanged", paths=split_paths(differing))

    def hand_over(self, excludes: str, objects_at: Path | None) -> None:
        """`objects_at` is where commands see the borrowed objects, if not in their own place."""
        own = self._work / ".git"
        remove(own)
        shutil.copytree(self._template, own)
        (own / "info/exclude").write_bytes(os.fsencode(excludes))
        if self.borrowed and objects_at:
            _point(own, objects_at)

    def settings(self) -> dict[str, str]:
        """The files that a copy on another machine needs, beside what `push` sends."""
        return {
            name: os.fsdecode((self._template / name).read_bytes()) for name in ("HEAD", "config")
        }

    def push(self, receiver: Sequence[str]) -> None:
        """Send what is missing to the `git receive-pack` that these arguments start."""
        words = (word.replace("%", "%%").replace(" ", "% ") for word in receiver)
        refs = [f"+refs/{kind}/*:refs/{kind}/*" for kind in ("heads", "tags", "remotes")]
        push = ("push", "-q", "--prune", f"ext::{' '.join(words)}", *refs, "+HEAD:refs/start/head")
        allowed = {"GIT_DIR": str(self._template), "GIT_ALLOW_PROTOCOL": "ext"}
        # A partial clone cannot send all, and then the other side does as if it had no history.
        try_git(*push, cwd=self._template, env=NO_SETTINGS | allowed)

    def _copy_refs(self, source: Path, head: str) -> None:
        """Not the stash, nor the results of other runs."""
        shown = "--format=%(objectname) %(refname) %(symref) %(HEAD)"
        listing = git("for-each-ref", shown, "refs/heads", "refs/tags", "refs/remotes", cwd=source)
        packed, current = [], head
        for line in os.fsdecode(listing).split("\n")[:-1]:
            commit, name, target, mark = line.split(" ", 3)
            if mark == "*" and commit == head:
                current = f"ref: {name}"
            elif re.match(r"refs/(heads|remotes/[^/]+)/agentsam[/-]", name):
                continue
            if target:
                (self._template / name).parent.mkdir(parents=True, exist_ok=True)
                (self._template / name).write_bytes(os.fsencode(f"ref: {target}\n"))
            else:
                packed.append(f"{commit} {name}\n")
        (self._template / "packed-refs").write_bytes(os.fsencode("".join(packed)))
        (self._template / "HEAD").write_bytes(os.fsencode(f"{current}\n"))

    def _update(self, *options: str, paths: Collection[str]) -> None:
        if paths:
            self._git("update-index", *options, "-z", "--stdin", stdin=join_paths(paths))

    def _git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        places = {"GIT_DIR": str(self._template), "GIT_WORK_TREE": str(self._work)}
        cwd = self._work if self._work.is_dir() else self._template
        return git(*arguments, cwd=cwd, stdin=stdin, env=NO_SETTINGS | places)


def _owned_by(top: str, paths: Iterable[str], submodules: Container[str]) -> list[str]:
    """From `top`, the paths whose nearest repository is the one there."""

    def owner(path: str) -> str:
        return next((f"{folder}/" for folder in folders_of(path) if folder in submodules), "")

    return [path.removeprefix(top) for path in paths if owner(path) == top]


def _point(repository: Path, objects: Path) -> None:
    (repository / "objects/info").mkdir(exist_ok=True)
    (repository / "objects/info/alternates").write_bytes(os.fsencode(f"{objects}\n"))


def _with_alternates(objects: Path) -> list[Path]:
    found = [objects]
    for folder in found:
        if (file := folder / "info/alternates").is_file():
            named = (
                (folder / line).resolve() for line in os.fsdecode(file.read_bytes()).split("\n")
            )
            found += [other for other in named if other.is_dir() and other not in found]
    return found


def _carried_settings(source: Path) -> str:
    """Those that decide what counts as a change, and remotes that cannot be pushed to."""
    lines = []
    for setting in split_paths(
        try_git("config", "-z", "--get-regexp", _CARRIED, cwd=source).stdout
    ):
        key, has_value, value = setting.partition("\n")
        section, _, rest = key.partition(".")
        subsection, _, name = rest.rpartition(".")
        lines.append(f"[{section} {_quoted(subsection)}]" if subsection else f"[{section}]")
        if name == "url":
            value = _LOGIN_IN_A_URL.sub("", value)
        if (section, name) == ("remote", "url"):
            lines.append(f"pushurl = {os.devnull}")
        lines.append(f"{name} = {_quoted(value)}" if has_value else name)
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
