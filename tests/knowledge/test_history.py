import shutil

import pytest

from agentsam.knowledge import Repository, history
from agentsam.knowledge.checkout import IndexedFolder
from agentsam.knowledge.retrieval import Retrieval
from agentsam.system.project import Project
from tests.knowledge.test_resolver import snapshot
from tests.knowledge.test_retrieval import found, paths
from tests.support import git, make_repository, write_files

TWINS = {f"app/{name}.py": "def send(parcel): ...\n" for name in ("north", "south", "west")}


def commit(root, message, *names):
    for name in names:
        write_files(root, {name: (root / name).read_text() + "\n"})
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty-message", "-m", message)


@pytest.fixture
def post(tmp_path):
    root = make_repository(tmp_path / "post", TWINS)
    commit(root, "Retry a parcel after a timeout\n\nCouriers are slow.", "app/west.py")
    commit(root, "", "app/south.py")
    return root


def test_files_that_similar_commits_changed_come_first(post):
    assert paths(post, "parcel timeout") == ["app/west.py", "app/south.py", "app/north.py"]
    (only,) = found(post, "slow courier")
    assert (only.path, only.lane) == ("app/west.py", "dependency")
    assert not found(post, "giraffe")


def test_of_equal_files_the_one_changed_last_comes_first(post):
    assert paths(post, "send something") == ["app/south.py", "app/west.py", "app/north.py"]


@pytest.mark.parametrize("question", ["app/north.py", "compass"])
def test_no_history_outweighs_what_is_asked_for_by_name(post, question):
    write_files(post, {"app/north.py": "def compass(): ...\n", "app/west.py": "compass(north)\n"})
    commit(post, "More")
    for _ in range(8):
        commit(post, question, "app/west.py")
    assert paths(post, question)[0] == "app/north.py"


def test_only_the_ancestors_of_head_count(post):
    assert paths(post, "timeout") == ["app/west.py"]
    git(post, "checkout", "-q", "HEAD~2")
    assert not paths(post, "timeout")
    git(post, "checkout", "-q", "--orphan", "new")
    assert not paths(post, "timeout")
    git(post, "checkout", "-qf", "main")
    assert paths(post, "timeout") == ["app/west.py"]


def test_a_history_that_grew_equals_one_read_at_once(post, monkeypatch):
    monkeypatch.setattr(history, "COMMITS", 3)
    for number, name in enumerate([*TWINS, *TWINS]):
        commit(post, f"Change {number}", name)
        Repository(post).index()
    grown = IndexedFolder(Project(post)).commits()
    shutil.rmtree(post / ".git/agentsam")
    Repository(post).index()
    assert len(grown.ids) == 3 and IndexedFolder(Project(post)).commits() == grown


def test_a_moved_file_keeps_its_history_and_a_deleted_one_is_not_offered(post):
    (post / "app").rename(post / "lib")
    assert paths(post, "timeout") == ["lib/west.py"]
    (post / "lib/west.py").unlink()
    assert not paths(post, "timeout")


def test_a_sweep_says_nothing_about_its_files(post):
    write_files(post, {f"many/{n}.py": "x = 1\n" for n in range(31)})
    commit(post, "Reformat")
    assert not paths(post, "reformat")


def test_a_subfolder_and_the_tree_of_a_run_have_the_history_too(post):
    assert paths(post / "app", "timeout") == ["west.py"]
    checkout = IndexedFolder(Project(post), snapshot(post, {"new.py": "x = 1\n"}))
    checkout.update()
    with checkout.reading() as generation:
        (only,) = Retrieval(checkout, generation, "timeout").packet(5, 1000, {}).evidence
    assert only.path == "app/west.py"


@pytest.mark.parametrize("option", ["--depth=1", "--filter=tree:0"])
def test_what_a_clone_lacks_is_not_fetched(post, tmp_path, option):
    git(post, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", option, post.as_uri(), "clone")
    clone = tmp_path / "clone"
    before = git(clone, "count-objects", "-v")
    assert len(paths(clone, "parcel")) == 3 and not paths(clone, "timeout")
    assert git(clone, "count-objects", "-v") == before


def test_settings_for_the_log_change_nothing(post):
    for setting in ("i18n.logOutputEncoding=UTF-16", "log.showSignature=true", "color.ui=always"):
        git(post, "config", *setting.split("="))
    assert paths(post, "timeout") == ["app/west.py"]
