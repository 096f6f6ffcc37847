import subprocess

import pytest

from agentsam import AgentsamError
from agentsam.control.checking.revisions import compare
from tests.support import agentsam, git, make_repository


def refusal(root, revision=None, base=None):
    with pytest.raises(AgentsamError) as raised:
        compare(root, revision, base)
    assert raised.value.code == "input_invalid"
    return raised.value.message


def clone(repository, tmp_path, *options):
    git(tmp_path, "clone", "-q", *options, repository.root.as_uri(), "clone")
    return tmp_path / "clone"


def test_no_change_is_no_success_and_leaves_no_run(repository):
    repository.commit_to_base({"a": "1"})
    said = agentsam("check", cwd=repository.root, status=2).stdout
    assert said.startswith("No change:") and "agentsam check HEAD --base HEAD~1" in said
    assert not repository.app.runs() and not repository.git("for-each-ref", "refs/agentsam")


def test_the_remotes_default_branch_goes_before_main(repository, tmp_path):
    repository.commit({"a": "1"})
    root = clone(repository, tmp_path)
    git(root, "branch", "main", "origin/main")
    assert "against origin/feature" in compare(root, None, None).description
    git(root, "remote", "set-head", "origin", "-d")
    assert "against origin/main" in compare(root, None, None).description


def test_a_detached_head_is_judged_against_its_merge_base(repository):
    fork = repository.git("rev-parse", "main")
    repository.commit({"a": "1"})
    repository.git("checkout", "-q", "main")
    repository.commit({"b": "1"})
    repository.git("checkout", "-q", "--detach", "feature")
    assert compare(repository.root, None, None).base == fork


def test_a_merge_is_judged_once_its_conflicts_are_resolved(repository):
    repository.commit({"a": "ours"})
    repository.git("checkout", "-q", "main")
    repository.commit({"a": "theirs", "b": "theirs"})
    repository.git("checkout", "-q", "feature")
    with pytest.raises(subprocess.CalledProcessError):
        repository.git("merge", "main")
    assert "a has conflicts" in refusal(repository.root)
    repository.write({"a": "both"})
    repository.git("add", "a")
    assert repository.check(gates=["grep both a"]).changed == ["a"]


def test_a_shallow_clone_is_told_how_to_deepen(repository, tmp_path):
    repository.commit({"a": "1"})
    repository.commit({"a": "2"})
    root = clone(repository, tmp_path, "--depth=1", "--no-single-branch")
    for revision, base in [(None, "origin/main"), ("HEAD", "origin/main"), (None, "HEAD~1")]:
        assert "git fetch --unshallow" in refusal(root, revision, base)
    git(root, "fetch", "-q", "--deepen=2")
    assert compare(root, None, "origin/main").base == repository.git("rev-parse", "main")


def test_what_cannot_be_compared_names_its_remedy(repository, tmp_path):
    root = repository.root
    assert "not a commit" in refusal(root, "--all")
    assert "is a range" in refusal(root, "main..feature")
    repository.git("checkout", "-q", "--orphan", "alone")
    repository.commit({})
    assert "shares no history" in refusal(root)
    repository.git("branch", "-m", "main", "trunk")
    assert "There is no base" in refusal(root) and "--base" in refusal(root)
    assert "git init" in refusal(tmp_path)


@pytest.mark.slow
def test_files_before_the_first_commit_are_judged_against_nothing(tmp_path):
    root = make_repository(tmp_path / "new", {"a": "1"}, commit=False)
    assert agentsam("check", "--gate", "test -e a", cwd=root).stdout.startswith("Proven")
