import pytest

from agentsam import AgentsamError
from tests.runtimes.sample import tree_files
from tests.support import git, write_files
from tests.trees.sample import LINES, Change


def test_a_commit_has_the_bytes_of_its_own_checkout_and_todays_environment(repo):
    write_files(repo, {".gitattributes": "a eol=crlf\n", "later": ""})
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "Windows")
    write_files(repo, {"a": "dirty\n", "untracked": "", "junk.log": ""})
    job = Change(repo)
    start = job.snapshots.capture_commit("HEAD")
    assert (start.ignored, start.dirty) == (["junk.log"], [])
    files = tree_files(job.project, start.tree)
    assert set(files) == {".gitattributes", ".gitignore", "a", "later", "sub dir/b"}
    assert files["a"] == LINES.replace("\n", "\r\n").encode()
    assert job.snapshots.read(job.snapshots.tree_of("HEAD~"), "a") == LINES.encode()
    with pytest.raises(AgentsamError, match="'--nope' is not a commit"):
        job.snapshots.tree_of("--nope")


def test_many_files_are_read_at_once(repo):
    job = Change(repo, **{"two\nlines": b"x missing\n"})
    asked = ["absent", "a", "sub dir", "two\nlines", "no\nsuch", "sub dir/b"]
    assert job.snapshots.read_many(job.tree, asked) == {
        "a": LINES.encode(),
        "two\nlines": b"x missing\n",
        "sub dir/b": b"b\n",
    }
