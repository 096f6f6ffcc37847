"""An index that is brought up to date equals one that is built from nothing."""

import os
import random
import shutil

import pytest

from agentsam.knowledge import Repository
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.system.project import Project
from tests.knowledge.test_index import indexed
from tests.knowledge.test_resolver import snapshot
from tests.support import git, make_repository, write_files


def state(root, tree=None):
    checkout = IndexedFolder(Project(root), tree)
    report = checkout.update()
    with checkout.reading() as generation:
        texts = {path: generation.chunk_texts(f) for f, path in enumerate(generation.paths)}
        return report.merkle_root, report.skipped, texts, generation.roles


def state_from_nothing(root, tree=None):
    folder = Project(root).state / "knowledge"
    aside = folder.rename(folder.with_name("aside"))
    found = state(root, tree)
    shutil.rmtree(folder)
    aside.rename(folder)
    return found


def clear(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_room(root, name):
    for above in reversed((root / name).parents[: name.count("/")]):
        if above.is_symlink() or not above.is_dir():
            clear(above)
            above.mkdir()
    clear(root / name)
    return root / name


@pytest.mark.parametrize("seed", range(3))
def test_any_series_of_edits(tmp_path, seed):
    root = make_repository(tmp_path, {"a/b/c.py": "x = 0\n", "b": "word\n"})
    choose = random.Random(seed).choice
    names = ["a", "b", "a/b", "a/c.py", "a/b/c.py", "b/c.py", "b/.env", "tests/c.py"]
    for turn in range(25):
        name, edit = choose(names), choose(["text"] * 4 + ["binary", "link", "gone", "ignore"])
        if edit == "ignore":
            write_files(root, {".gitignore": name})
        elif edit == "link":
            make_room(root, name).symlink_to("elsewhere")
        elif edit == "gone":
            make_room(root, name)
        else:
            make_room(root, name).write_text(f"x = {turn % 3}\n" if edit == "text" else "\0")
        if turn % 4 == 0:
            git(root, "add", "-A")
        assert state(root) == state_from_nothing(root), (turn, name, edit)


def test_a_folder_that_is_moved_behind_a_link_is_left_out(shop, tmp_path_factory):
    state(shop)
    state(shop)
    (shop / "shop").symlink_to((shop / "shop").rename(tmp_path_factory.mktemp("outside") / "shop"))
    assert state(shop) == state_from_nothing(shop)
    assert state(shop)[1]["shop/pets.py"] == "behind a link"


def test_what_git_is_told_outside_the_tree_is_followed(shop):
    write_files(shop, {"draft.py": "x = 1\n"})
    before = state(shop)
    write_files(shop, {".git/info/exclude": "draft.py\n"})
    git(shop, "update-index", "--skip-worktree", "shop/pets.py")
    assert Repository(shop).index().skipped == {"shop/pets.py": "may hold private edits"}
    assert not {"draft.py", "shop/pets.py"} & set(indexed(shop))
    git(shop, "add", "--force", "draft.py")
    git(shop, "update-index", "--no-skip-worktree", "shop/pets.py")
    assert state(shop) == before


def test_files_that_swap_names_are_seen(shop):
    write_files(shop, {"a.py": "one = 1\n", "b.py": "two = 2\n"})
    for name in ("a.py", "b.py"):
        os.utime(shop / name, (1, 1))
    state(shop)
    for old, new in (("a.py", "c.py"), ("b.py", "a.py"), ("c.py", "b.py")):
        (shop / old).rename(shop / new)
    assert state(shop)[2]["a.py"] == ["two = 2"]


def test_a_folder_that_becomes_a_submodule_is_left_out(shop):
    state(shop)
    git(shop, "rm", "-rq", "--cached", "tests")
    make_repository(shop / "tests", {})
    git(shop, "add", "tests")
    assert state(shop) == state_from_nothing(shop)
    assert state(shop)[1] == {"tests": "another repository"}


def test_trees_that_take_turns_are_each_whole(shop):
    first = snapshot(shop, {"one/a.py": "x = 1\n", "logo.png": "\0"})
    second = snapshot(shop, {"one": "x = 2\n", "shop/pets.py": "y = 1\n"})
    for tree in (first, second, first):
        assert state(shop, tree) == state_from_nothing(shop, tree)


def test_the_index_of_git_is_not_written(shop):
    index = shop / ".git/index"
    before = index.stat().st_ctime_ns, index.read_bytes()
    for text in ("x = 1\n", "x = 2\n"):
        (shop / "shop/cart.py").touch()
        write_files(shop, {"shop/pets.py": text, "new.py": text})
        Repository(shop).index()
    assert (index.stat().st_ctime_ns, index.read_bytes()) == before
