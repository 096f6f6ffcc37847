"""What a pull request's branch holds that a revision has to keep."""

from functools import partial
from itertools import groupby

from agentsam.system.git import git
from agentsam.system.project import Project
from agentsam.trees.objects import SUBMODULE, Entry, edit_tree, list_tree
from agentsam.trees.paths import is_within


def pushes_by_people(project: Project, head: str, base: str, ours: set[str]) -> list[list[str]]:
    """The commit before and the last commit of each unbroken series that is not `ours`."""
    listing = git("rev-list", "--first-parent", "--reverse", head, f"^{base}", cwd=project.root)
    groups = groupby(listing.decode().split(), key=ours.__contains__)
    series = [list(commits) for is_ours, commits in groups if not is_ours]
    return [[f"{commits[0]}^", commits[-1]] for commits in series]


def with_submodules_of(project: Project, commit: str, head: str, edited: list[str]) -> str:
    """The tree of `commit`, with the submodules that `head` has moved, added or removed.

    A snapshot holds no submodule's commit, so a result has those of its base. One in which files
    were `edited` keeps the commit that was made for them.
    """
    run = partial(git, cwd=project.root)
    fork = run("merge-base", commit, head).decode().strip()
    before, after = (_submodules(project, revision) for revision in (fork, head))
    made = list_tree(run, commit)
    moved = {
        path: after.get(path)
        for path in before.keys() | after.keys()
        if before.get(path) != after.get(path)
        and (path in after or (path in made and made[path].mode == SUBMODULE))
        and not any(is_within(name, {path}) for name in edited)
    }
    return edit_tree(run, run("rev-parse", f"{commit}^{{tree}}").decode().strip(), moved)


def _submodules(project: Project, commit: str) -> dict[str, Entry]:
    entries = list_tree(partial(git, cwd=project.root), commit)
    return {path: entry for path, entry in entries.items() if entry.mode == SUBMODULE}
