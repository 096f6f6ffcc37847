"""What an earlier run saw is used again only where nothing that it depended on has changed."""

import subprocess
import sys

import pytest

from agentsam.tasks import start_task, task_receipt, work_task
from tests.checking.sample import DOUBLE, HAS_DOUBLE, settings
from tests.support import require_program, write_files


@pytest.fixture
def repository(repository, tmp_path, monkeypatch):
    require_program("bwrap")
    write_files(tmp_path, {"tools/bin/compiler": "1"})
    monkeypatch.setenv("PATH", str(tmp_path / "tools/bin"), prepend=":")
    repository.commit_to_base({"agentsam.toml": settings(HAS_DOUBLE)})
    repository.write({"node_modules/left/pad.js": "1"})
    return repository


def start_was_reused(receipt):
    return "saw it" in next(e.summary for e in receipt.evidence if e.id.startswith("start/"))


def run_task(repository, **flags):
    command = "echo '# double' >> calc.py"
    return work_task(
        repository.app, start_task(repository.app, "Do", agent_command=command, **flags)
    )


@pytest.mark.slow
def test_the_same_trees_answer_from_the_first_check_until_it_is_pruned(repository):
    repository.write({"calc.py": DOUBLE})
    first = repository.check()
    repository.commit({})
    again = repository.check("HEAD")
    assert (first.reused, again.reused, again.run_id) == (False, True, first.run_id)
    assert again.sentence == first.sentence and len(repository.app.runs()) == 1
    repository.app.prune(older_than=0)
    after = repository.check()
    assert not after.reused and not start_was_reused(task_receipt(repository.app, after.run_id))


@pytest.mark.parametrize(
    "what", ["gate", "dependency", "new dependency", "toolchain", "variable", "runtime", "fresh"]
)
@pytest.mark.slow
def test_another_gate_or_environment_is_not_the_same(repository, tmp_path, monkeypatch, what):
    repository.write({"calc.py": DOUBLE})
    repository.check()
    flags = {
        "gate": {"gates": [f"{HAS_DOUBLE} # again"]},
        "runtime": {"runtime": "local"},
        "fresh": {"fresh": True},
    }
    files = {
        "dependency": repository.root / "node_modules/left/pad.js",
        "new dependency": repository.root / "node_modules/right.js",
        "toolchain": tmp_path / "tools/bin/compiler",
    }
    if what in files:
        files[what].write_text("2")
    if what == "variable":
        monkeypatch.setenv("TZ", "Asia/Tokyo")
    result = repository.check(**flags.get(what, {}))
    assert result.passed and not result.reused
    assert not start_was_reused(task_receipt(repository.app, result.run_id))


@pytest.mark.slow
def test_the_starting_trees_result_serves_tasks_and_checks_alike(repository):
    first, second = run_task(repository), run_task(repository)
    assert (start_was_reused(first), start_was_reused(second)) == (False, True)
    assert second.stop_reason == "accepted"
    repository.write({"calc.py": DOUBLE})
    result = repository.check()
    assert not result.reused and start_was_reused(task_receipt(repository.app, result.run_id))


@pytest.mark.slow
def test_a_start_that_an_agent_could_have_reached_is_run_again(repository):
    run_task(repository, runtime="local")
    assert not start_was_reused(run_task(repository, runtime="local"))


@pytest.mark.slow
def test_an_answer_from_outside_the_sandbox_is_not_reused(repository, tmp_path):
    service = tmp_path / "service is up"
    flags = {"runtime": "local", "gates": [f"{HAS_DOUBLE} && test -e '{service}'"]}
    repository.write({"calc.py": DOUBLE})
    assert repository.check(**flags).outcome == "failed"
    service.touch()
    assert repository.check(**flags).passed


def test_the_answer_of_a_gate_that_was_killed_is_not_reused(repository):
    repository.write({"calc.py": DOUBLE})
    gates = [f"{HAS_DOUBLE} || exit 0; exit 137"]
    assert repository.check(gates=gates).outcome == "failed"
    assert not repository.check(gates=gates).reused


@pytest.mark.slow
def test_a_known_answer_loads_neither_the_judge_nor_the_model_of_a_task(repository):
    repository.write({"calc.py": DOUBLE})
    command = [sys.executable, "-X", "importtime", "-m", "agentsam", "check"]
    first, again = (
        subprocess.run(command, cwd=repository.root, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    for module in ("agentsam.exam.gates", "agentsam.contracts.task", "agentsam.control.local"):
        assert module in first.stderr and module not in again.stderr


@pytest.mark.slow
def test_nothing_is_reused_where_the_gate_has_the_network(repository):
    repository.commit_to_base({"agentsam.toml": settings(HAS_DOUBLE, "network = true")})
    repository.write({"calc.py": DOUBLE})
    repository.check()
    result = repository.check()
    assert not result.reused and not start_was_reused(task_receipt(repository.app, result.run_id))
