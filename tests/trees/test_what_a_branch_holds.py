"""The branch is the tested tree, whatever the repository is like, and holds no secret."""

import subprocess

import pytest

from agentsam import AgentsamError
from agentsam.control.changes import compare
from agentsam.knowledge.sources import Folder
from agentsam.system.project import Project
from agentsam.trees.objects import EMPTY_TREE
from agentsam.trees.snapshots import Snapshots
from tests.support import git, lack, make_repository, require_program, write_files
from tests.support.gitea import INSTALLED_BY_CI
from tests.support.tasks import FIXED, IS_FIXED, categories
from tests.trees.sample import Change

MEND = "sed -i 's/a - b/a + b/' calc.py"
SECRET = "hunter2-correct-horse"


def run(sample, also="true", gate="true", **request):
    request.setdefault("max_revisions", 0)
    return sample.run(agent_command=f"{MEND}; {also}", gates=[f"{IS_FIXED} && {gate}"], **request)


def commit(root, files):
    write_files(root, files)
    git(root, "add", "-A")
    git(root, "commit", "-qm", "More")


def stored_anywhere(root, text):
    """In any object of the user's repository or the snapshots, or in a file of the store."""
    listing = ["git", "cat-file", "--batch-all-objects", "--batch"]
    places = (root, root / ".git/agentsam/snapshots.git")
    dumps = [subprocess.check_output(listing, cwd=place) for place in places]
    dumps += [
        file.read_bytes() for file in (root / ".git/agentsam").rglob("*.db*") if file.is_file()
    ]
    return any(text.encode() in dump for dump in dumps)


def collect_garbage(root):
    git(root, "reflog", "expire", "--expire=now", "--all")
    git(root, "gc", "-q", "--prune=now")


@pytest.mark.parametrize("is_pinned", [True, False])
def test_the_starting_commit_may_be_amended_and_collected(sample, is_pinned):
    started = git(sample.root, "rev-parse", "HEAD").strip()
    run(sample, approve=True)
    write_files(sample.root, {"more": ""})
    git(sample.root, "add", "more")
    git(sample.root, "commit", "-q", "--amend", "-m", "Amended")
    if not is_pinned:  # as for a run of 0.1.0
        git(sample.root, "update-ref", "-d", f"refs/agentsam/starts/{started}")
    collect_garbage(sample.root)
    sample.control.approve(sample.id)
    branch = sample.work()["result"]["branch"]
    assert git(sample.root, "diff", "--name-only", "main", branch).split() == ["calc.py", "more"]
    assert (git(sample.root, "rev-parse", f"{branch}^").strip() == started) == is_pinned
    assert sample.control.verify(sample.id)["ok"]


def test_untracked_secrets_are_in_no_snapshot(sample):
    secrets = {".env": f"PASSWORD={SECRET}", "notes.txt": f"sk-{'a' * 24} {SECRET}"}
    write_files(sample.root, secrets | {".env.test": SECRET, "plain.txt": ""})
    task = {"environment": {"expose": [".env.test"]}}
    receipt = run(sample, gate="test -e .env.test -a ! -e .env -a ! -e notes.txt", task=task)
    added = git(sample.root, "diff", "--name-only", "main", receipt["result"]["branch"])
    assert added.split() == ["calc.py", "plain.txt"]
    assert any(".env, notes.txt" in caveat for caveat in receipt["caveats"])
    assert not stored_anywhere(sample.root, SECRET)


def test_only_the_trees_of_one_run_can_be_compared(sample):
    result, project = run(sample)["result"], Project(sample.root)
    assert "a + b" in compare(project, result["startTree"], result["tree"])["patch"]
    foreign = Snapshots(project, "another").with_files(EMPTY_TREE, {"file": b""})
    for base in (EMPTY_TREE, foreign):
        with pytest.raises(AgentsamError, match="No run here keeps both"):
            compare(project, base, result["tree"])


def test_a_secret_that_the_agent_wrote_is_a_finding_and_is_stored_nowhere(sample, monkeypatch):
    monkeypatch.setenv("DEPLOY", SECRET)
    task = {"environment": {"secrets": ["DEPLOY"]}}
    receipt = run(sample, "env > debug.log", task=task, approve=True)
    assert (receipt["stopReason"], receipt["result"]["branch"]) == ("revision_limit", None)
    assert "debug.log held the secret DEPLOY" in receipt["openFindings"][0]["message"]
    assert not stored_anywhere(sample.root, SECRET)
    with pytest.raises(AgentsamError, match="held the secret DEPLOY"):
        sample.control.apply(sample.id, unaccepted=True)


def test_an_agent_that_removes_the_secret_is_accepted(sample, monkeypatch):
    monkeypatch.setenv("DEPLOY", SECRET)
    task = {"environment": {"secrets": ["DEPLOY"]}}
    receipt = run(sample, "rm debug.log || env > debug.log", task=task, max_revisions=1)
    assert receipt["stopReason"] == "accepted"
    assert [change["path"] for change in receipt["result"]["changes"]] == ["calc.py"]


def test_a_value_that_the_repository_shows_already_is_no_secret(sample, monkeypatch):
    monkeypatch.setenv("DEPLOY", "postgres")
    commit(sample.root, {"README": "It runs on postgres.\n"})
    task = {"environment": {"secrets": ["DEPLOY"]}}
    assert run(sample, "echo $DEPLOY > database", task=task)["stopReason"] == "accepted"


def test_what_looks_like_a_new_key_goes_to_a_person(sample):
    receipt = run(sample, "printf 'ghp_%036d' 0 > token.txt")
    assert "contents.key" in categories(receipt)
    assert [wait["kind"] for wait in sample.waits()] == ["approval"]


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
@pytest.mark.slow
def test_a_private_edit_is_neither_tested_nor_committed_nor_lost(sample, flag):
    settings = "first\n2\n3\n4\n"
    commit(sample.root, {"settings": settings, "gone": "here\n"})
    git(sample.root, "update-index", flag, "settings", "gone")
    write_files(sample.root, {"settings": f"{settings}{SECRET}\n"})
    (sample.root / "gone").unlink()
    receipt = run(sample, "sed -i s/first/1/ settings", "! grep hunter settings && test -e gone")
    assert git(sample.root, "rev-parse", f"{receipt['result']['branch']}^{{tree}}").split() == [
        receipt["result"]["tree"]
    ]
    assert not stored_anywhere(sample.root, SECRET)
    assert "settings" in Folder(Project(sample.root)).scan().left_out
    sample.control.apply(sample.id)
    assert (sample.root / "settings").read_text() == f"1\n2\n3\n4\n{SECRET}\n"


def test_a_sparse_checkout_keeps_what_it_leaves_out(sample):
    commit(sample.root, {"far/away": ""})
    git(sample.root, "sparse-checkout", "set", "tests")
    branch = run(sample, gate="test ! -e far")["result"]["branch"]
    assert git(sample.root, "diff", "--name-only", "main", branch) == "calc.py\n"


def test_a_mode_that_the_run_set_is_kept_where_git_ignores_modes(sample):
    git(sample.root, "config", "core.fileMode", "false")
    branch = run(sample, "chmod +x calc.py", "test -x calc.py")["result"]["branch"]
    assert git(sample.root, "ls-tree", branch, "calc.py").startswith("100755")


@pytest.fixture
def library(sample, tmp_path):
    source = make_repository(tmp_path / "library", {"code": "old\n", "other": "old\n"})
    git(sample.root, "-c", "protocol.file.allow=always", "submodule", "add", "-q", source, "lib")
    commit(sample.root, {})
    return sample.root / "lib"


@pytest.mark.slow
def test_an_edit_inside_a_submodule_is_tested_committed_there_and_applied(sample, library):
    write_files(library, {"other": "dirty\n", "built": ""})
    receipt = run(sample, "echo new > lib/code", "grep new lib/code && test -e lib/built")
    branch = receipt["result"]["branch"]
    assert git(sample.root, "rev-parse", f"{branch}:lib") == git(library, "rev-parse", branch)
    assert git(library, "grep", "", branch) == f"{branch}:code:new\n{branch}:other:dirty\n"
    assert any("submodule lib has a new commit" in caveat for caveat in receipt["caveats"])
    assert sample.control.verify(sample.id)["ok"]
    assert (library / "code").read_text() == "old\n"
    sample.control.apply(sample.id)
    assert (library / "code").read_text() == "new\n"


@pytest.mark.slow
def test_a_file_in_a_submodule_that_is_not_checked_out_is_refused(sample, library):
    git(sample.root, "submodule", "deinit", "-q", "lib")
    receipt = run(sample, "mkdir -p lib; echo new > lib/code")
    assert (receipt["result"]["branch"], categories(receipt)) == (None, {"contents.submodule"})


@pytest.mark.slow
def test_a_branch_named_agentsam_gives_the_result_another_name(sample):
    git(sample.root, "branch", "agentsam")
    assert run(sample)["result"]["branch"] == f"agentsam-{sample.id}"
    assert sample.control.verify(sample.id)["ok"]


@pytest.mark.parametrize("has_key", [True, False])
def test_the_commit_is_signed_or_the_receipt_says_why_not(sample, tmp_path, has_key):
    if has_key:
        keygen = require_program("ssh-keygen")
        subprocess.run([keygen, "-qt", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    settings = {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingKey": tmp_path / "key"}
    for name, value in settings.items():
        git(sample.root, "config", name, value)
    receipt = run(sample)
    assert ("gpgsig" in git(sample.root, "cat-file", "-p", receipt["result"]["commit"])) == has_key
    assert any("not signed: git commit-tree" in said for said in receipt["caveats"]) != has_key


def test_a_ref_lock_that_a_kill_left_does_not_stop_the_branch(sample):
    head = git(sample.root, "rev-parse", "HEAD").strip()
    locks = (".git/refs/heads/agentsam/night.lock", f".git/refs/agentsam/starts/{head}.lock")
    write_files(sample.root, dict.fromkeys(locks, ""))
    run(sample, run_id="night")
    assert git(sample.root, "show", "agentsam/night:calc.py") == FIXED


def test_a_repository_that_keeps_its_refs_in_a_reftable(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", INSTALLED_BY_CI, prepend=":")  # Gitea brings a newer git
    monkeypatch.setenv("GIT_DEFAULT_REF_FORMAT", "reftable")
    if not (make_repository(tmp_path, {"a": "old\n"}) / ".git/reftable").exists():
        lack("git 2.45")
    job = Change(tmp_path, a=b"new\n")
    job.publish()
    assert git(tmp_path, "show", "agentsam/run:a") == "new\n"
    job.snapshots.release()
    assert git(tmp_path, "for-each-ref", "refs/agentsam") == ""
