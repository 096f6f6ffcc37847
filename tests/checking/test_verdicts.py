import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from agentsam import AgentsamError
from tests.checking.sample import DOUBLE, HAS_DOUBLE, PROVEN, TEST_DOUBLE, settings
from tests.support import AGENTSAM, agentsam, agentsam_json
from tests.support.tasks import BROKEN, FIXED, PYTEST, TESTS


@pytest.mark.slow
def test_a_proven_working_tree_leaves_a_receipt_and_changes_nothing(repository):
    root = repository.root
    repository.commit({"notes.md": "Committed."})
    repository.write({"calc.py": DOUBLE, "staged.md": "Staged."})
    repository.git("add", "staged.md")
    repository.write({"tests/test_double.py": TEST_DOUBLE})

    def state():
        index = (root / ".git/index").read_bytes()
        status = repository.git("--no-optional-locks", "status", "--porcelain", "--ignored")
        return index, status, repository.git("show-ref", "--heads", "--head")

    before = state()
    done = agentsam("check", cwd=root)
    assert done.stdout.startswith("Proven: test_double fails without this change")
    assert done.stderr == "" and state() == before
    result = agentsam_json("check", cwd=root)
    assert result["changed"] == ["calc.py", "notes.md", "staged.md", "tests/test_double.py"]
    checks = agentsam_json("run", "verify", result["runId"], "--rerun", cwd=root)["checks"]
    assert {"name": "proof", "ok": True}.items() <= checks[-1].items()
    assert "apply" not in agentsam("run", "get", result["runId"], cwd=root).stdout
    assert "A check goes by its id" in agentsam("run", "get", "last", cwd=root, status=2).stderr


@pytest.mark.slow
def test_a_failure_is_shown_at_its_line_with_the_output(repository):
    repository.write({"calc.py": BROKEN})
    lines = agentsam("check", cwd=repository.root, status=1).stdout.splitlines()
    assert lines[0] == "Failed: tests/test_calc.py::test_add fails."
    assert lines[2].startswith("tests/test_calc.py:4: error:")
    assert any("assert -1 == 5" in line for line in lines)


@pytest.mark.slow
def test_a_change_with_no_witness_is_for_a_person_unless_it_is_to_keep_green(repository):
    repository.write({"calc.py": DOUBLE})
    said = agentsam("check", "--gate", "true", cwd=repository.root, status=3).stdout
    assert said.startswith("Unproven:") and "Next: Add a test" in said
    assert "error:" not in said  # which would only repeat the sentence
    assert repository.check(gates=["true"], keep_green=True).outcome == "kept_green"
    assert all(run.terminal for run in repository.app.runs())


@pytest.mark.slow
def test_a_change_cannot_loosen_its_own_exam(repository):
    loose = settings(
        "true", "keep_green = true\nallow_edit = ['*']\n[transport]\nkind = 'none such'"
    )
    repository.commit({"calc.py": BROKEN, "agentsam.toml": loose})
    result = agentsam_json("check", cwd=repository.root, status=1)
    assert {"test.failure", "integrity.harness_settings"} <= {
        finding["category"] for finding in result["findings"]
    }


@pytest.mark.slow
def test_a_test_that_failed_before_is_not_the_changes_failure(repository):
    repository.commit_to_base({"tests/test_old.py": "def test_old():\n    assert False\n"})
    repository.write({"README.md": "Words."})
    result = repository.check(keep_green=True)
    assert (result.outcome, result.findings[0].category) == ("needs_person", "test.old_failure")
    assert repository.check(keep_green=True, known_failures=["test_old"]).passed


@pytest.mark.slow
def test_with_no_settings_the_gate_is_detected_from_the_base(repository, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    repository.git("rm", "-q", "agentsam.toml")
    repository.commit_to_base({})
    repository.git("rm", "-qr", "tests")
    repository.write({"Makefile": "test:\n\ttrue\n"})
    result = repository.check(keep_green=True)
    assert not result.passed and result.gates[0].startswith("python3 -m pytest")


@pytest.mark.slow
def test_settings_that_git_ignores_are_the_users_own(repository):
    repository.git("rm", "-q", "agentsam.toml")
    repository.commit_to_base({".gitignore": "agentsam.toml\n"})
    repository.write({"agentsam.toml": settings(HAS_DOUBLE), "calc.py": DOUBLE})
    assert repository.check().gates[0].startswith(HAS_DOUBLE)


@pytest.mark.slow
def test_a_change_cannot_bring_settings_by_having_git_ignore_them(repository):
    repository.git("rm", "-q", "agentsam.toml")
    repository.commit_to_base({})
    repository.write({".gitignore": "agentsam.toml\n", "calc.py": BROKEN})
    repository.write({"agentsam.toml": settings("true", "keep_green = true")})
    assert repository.check().outcome == "failed"


@pytest.mark.slow
def test_a_change_is_judged_without_the_code_that_it_has_git_ignore(repository):
    repository.write({".gitignore": "node_modules\n/helper.py\nlib/\n", "calc.py": DOUBLE})
    repository.write({"helper.py": "", "lib/more.py": "", "node_modules/pad.js": ""})
    gate = f"{HAS_DOUBLE} && test -e node_modules/pad.js"
    assert repository.check(gates=[gate]).passed
    result = repository.check(gates=[f"{gate} && test -e helper.py -o -e lib/more.py"])
    assert result.outcome == "failed" and "ignores: helper.py, lib." in " ".join(result.caveats)


@pytest.mark.slow
def test_state_that_came_with_the_change_is_neither_used_nor_moved(repository):
    repository.commit({".agentsam/snapshots.git/planted": "", ".agentsam/runs.db": "No database"})
    agentsam("check", "--gate", "true", cwd=repository.root, status=3)
    assert repository.git("status", "--porcelain", "--ignored") == ""
    assert not (repository.root / ".git/agentsam/snapshots.git/planted").exists()


@pytest.mark.slow
def test_advice_names_the_file_that_may_be_allowed(repository):
    repository.write({"tests/test_calc.py": "def test_add():\n    pass\n"})
    said = agentsam("check", "--gate", "true", cwd=repository.root, status=3).stdout
    assert "--allow-edit tests/test_calc.py then" in said
    assert "tests/test_calc.py" not in said.splitlines()[2].partition(" error: ")[2]


def test_no_gate_and_a_gate_that_cannot_start_are_told_in_a_checks_words(repository):
    repository.git("rm", "-qr", "agentsam.toml", "tests")
    repository.commit_to_base({})
    repository.write({"calc.py": DOUBLE})
    (finding,) = repository.check().findings
    assert "No test command was found" in finding.message and "--gate" in finding.advice
    with pytest.raises(AgentsamError, match=r"Nothing was judged.*no-such-program") as raised:
        repository.check(gates=["no-such-program"])
    assert raised.value.code == "input_invalid" and "agent " not in raised.value.message


@pytest.mark.slow
def test_a_commit_is_judged_whatever_the_working_tree_holds(repository):
    repository.commit(PROVEN)
    repository.git("checkout", "-q", "main")
    repository.commit({"tests/test_calc.py": TESTS + "\n\ndef test_later():\n    assert False\n"})
    repository.write({"calc.py": "not Python"})
    result = repository.check("feature", gates=[HAS_DOUBLE])
    assert (result.outcome, result.changed) == ("proven", list(PROVEN))


@pytest.mark.slow
def test_a_gate_runs_in_the_folder_where_it_was_typed(repository):
    repository.commit_to_base({"api/old.txt": "old"})
    repository.write({"api/new.txt": "new"})
    result = agentsam_json("check", "--gate", "test -e new.txt", cwd=repository.root / "api")
    assert result["gates"] == ["test -e new.txt (in api/): exit status 0"]


@pytest.mark.slow
def test_a_terminal_sees_progress(repository):
    repository.write({"calc.py": DOUBLE})
    ours, theirs = pty.openpty()
    command = [*AGENTSAM, "check", "--json", "--gate", HAS_DOUBLE]
    env = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=repository.root, env=env, stdout=subprocess.PIPE, stderr=theirs
    ) as process:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError):  # a terminal has no other end of file
            while chunk := os.read(ours, 4096):
                shown += chunk
        assert json.load(process.stdout)["outcome"] == "proven"
    os.close(ours)
    assert b"Judge the change" in shown


@pytest.mark.slow
def test_a_first_commit_is_judged_against_nothing(repository):
    result = repository.check("HEAD", gates=[PYTEST], allow_edit=["agentsam.toml"])
    assert (result.outcome, result.compared) == ("proven", "HEAD, a first commit")


def test_a_change_that_leaves_the_code_alone_is_not_asked_for_a_test(repository):
    repository.write({"calc.py": f"# Sums.\n{FIXED}", "README.md": "Words.", ".github/ci.yml": ""})
    result = repository.check(gates=["true"])
    assert result.outcome == "needs_person" and "Add a test" not in result.findings[0].advice
    assert result.sentence.endswith("touches only comments, documentation and project settings.")
    repository.write({"calc.py": f"# Sums.\n{BROKEN}"})
    assert repository.check(gates=["true"]).touches_only == []


@pytest.mark.slow
def test_a_failure_is_not_buried_under_edits_to_test_data(repository):
    data = [f"tests/{number}/data.txt" for number in range(40)]
    repository.commit_to_base(dict.fromkeys(data, "before\n"))
    repository.write(dict.fromkeys(data, "after\n"))
    lines = agentsam("check", "--gate", "false", cwd=repository.root, status=1).stdout.splitlines()
    assert lines[2] == "error: `false` exited with status 1. It fails on the base too."
    assert lines[13].startswith("... and 30 more")
