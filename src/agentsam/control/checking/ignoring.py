"""Ignored files lie beside both trees, so a change could use one that no commit will hold."""

import tempfile
from pathlib import Path

from agentsam.ecosystems.table import language_of
from agentsam.system.git import git, join_paths, split_paths, try_git
from agentsam.trees.snapshots import Snapshots, Start
from agentsam.trees.survey import is_dependencies


def newly_ignored(root: Path, snapshots: Snapshots, start: Start, tree: str) -> list[str]:
    """The code, and folders other than dependencies, that only the change's own rules ignore."""
    if not any(_is_rules(change.path) for change in snapshots.changes(start.tree, tree)):
        return []
    folders = [path for path in start.ignored if (root / path).is_dir()]
    paths = [path for path in folders if not is_dependencies(root / path)]
    paths += [path for path in start.ignored if language_of(path) and path not in folders]
    before, after = (_ignored(snapshots, each, paths, folders) for each in (start.tree, tree))
    return sorted(after - before)


def _is_rules(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitignore"


def _ignored(snapshots: Snapshots, tree: str, paths: list[str], folders: list[str]) -> set[str]:
    rules = snapshots.read_many(tree, filter(_is_rules, snapshots.paths(tree)))
    with tempfile.TemporaryDirectory(prefix="agentsam-") as name:
        top = Path(name)
        git("init", "-q", "--template=", cwd=top)
        for path in folders:
            (top / path).mkdir(parents=True, exist_ok=True)
        for path, content in rules.items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content)
        found = try_git("check-ignore", "-z", "--stdin", cwd=top, stdin=join_paths(paths))
    return set(split_paths(found.stdout))
