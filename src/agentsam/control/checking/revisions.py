"""Which two states of a repository a check compares."""

from dataclasses import dataclass
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.system.git import git, split_paths, try_git
from agentsam.trees.refs import resolve

_USUAL_BRANCHES = ("main", "master")
_DEEPEN = "Run `git fetch --unshallow`; in GitHub Actions, give the checkout `fetch-depth: 0`."


@dataclass(frozen=True)
class RevisionRange:
    base: str | None
    """The merge base. None for a first commit, which is judged against nothing."""
    commit: str | None
    """None for the working tree."""
    description: str
    if_same: str
    """What to say if the two turn out to be the same."""


def compare(root: Path, revision: str | None, base: str | None) -> RevisionRange:
    if not (root / ".git").exists():
        raise invalid(f"{root} is not in a git repository; run `git init` there first.")
    name = revision or "the working tree"
    commit = _commit(root, revision) if revision else None
    tips = [commit] if commit else _tips_of_working_tree(root)
    if not tips:
        return RevisionRange(None, None, f"{name}, as a first commit", "there are no files yet.")
    is_first = commit is not None and not resolve(root, f"{commit}~1") and not _boundary(root)
    if is_first and base is None:
        return RevisionRange(None, commit, f"{name}, a first commit", "it holds no files.")
    base = base or _default_base(root)
    shared = _merge_base(root, base, tips)
    if_same = f"{name} has nothing that {base} lacks."
    last = revision or "HEAD"
    if shared == tips[0] and resolve(root, f"{shared}~1"):
        if_same += f" To judge its last commit: agentsam check {last} --base {last}~1"
    elif shared == tips[0] and not _boundary(root):
        if_same += f" To judge the first commit: agentsam check {last}"
    return RevisionRange(shared, commit, f"{name} against {base} ({shared[:8]})", if_same)


def _commit(root: Path, revision: str) -> str:
    if found := resolve(root, f"{revision}^{{commit}}"):
        return found
    if ".." in revision:
        raise invalid(f"{revision!r} is a range. Name its end, and give its start as --base.")
    if resolve(root, f"refs/remotes/origin/{revision}"):
        raise invalid(f"There is no {revision!r} here, but there is origin/{revision}.")
    remedy = (
        f"This clone is shallow. {_DEEPEN}" if _boundary(root) else "Fetch it, or name another."
    )
    raise invalid(f"{revision!r} is not a commit of this repository. {remedy}")


def _tips_of_working_tree(root: Path) -> list[str]:
    """The parents that a commit would have now. During a merge there are two."""
    if entries := split_paths(git("ls-files", "--unmerged", "-z", cwd=root)):
        path = entries[0].partition("\t")[2]
        raise invalid(
            f"A merge or rebase is in progress, and {path} has conflicts. Resolve them and"
            " `git add` the files, or abort it, or name a commit to judge."
        )
    return list(filter(None, (resolve(root, name) for name in ("HEAD", "MERGE_HEAD"))))


def _default_base(root: Path) -> str:
    remotes = git("remote", cwd=root).decode(errors="replace").split()
    remote = remotes[0] if len(remotes) == 1 else "origin"
    default = try_git("symbolic-ref", "-q", f"refs/remotes/{remote}/HEAD", cwd=root).stdout
    choices = [default.decode(errors="replace").strip()]
    choices += [f"refs/remotes/{remote}/{name}" for name in _USUAL_BRANCHES]
    choices += [f"refs/heads/{name}" for name in _USUAL_BRANCHES]
    for ref in filter(None, choices):
        if commit := resolve(root, ref):
            short = ref.split("/", 2)[2]
            return short if resolve(root, short) == commit else ref  # a tag may share its name
    remedy = "Name the branch that the change is for with --base."
    if _boundary(root):
        remedy += f" This clone is shallow, so fetch that branch first. {_DEEPEN}"
    raise invalid(f"There is no base: no remote has a default branch, nor main or master. {remedy}")


def _merge_base(root: Path, base: str, tips: list[str]) -> str:
    target, boundary = _commit(root, base), _boundary(root)
    shared = try_git("merge-base", target, *tips, cwd=root).stdout.decode().strip()
    if not shared and not boundary:
        raise invalid(f"The change shares no history with {base}. Name another with --base.")
    # Where history is cut off above the commit that was found, a nearer one may be hidden.
    if shared and boundary and shared not in (target, *tips):
        above = git("rev-list", target, *tips, f"^{shared}", cwd=root).decode().split()
        shared = shared if boundary.isdisjoint(above) else ""
    if not shared:
        raise invalid(f"This clone is too shallow to show where the change left {base}. {_DEEPEN}")
    return shared


def _boundary(root: Path) -> set[str]:
    """The commits whose parents a shallow clone lacks."""
    listing = root / git("rev-parse", "--git-path", "shallow", cwd=root).decode().strip()
    return set(listing.read_text().split()) if listing.exists() else set()
