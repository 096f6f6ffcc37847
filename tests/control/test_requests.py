"""One request to start a task, from the command line, HTTP, MCP and Python alike."""

import contextlib

import pytest

from agentsam import AgentsamError, App
from agentsam.contracts.acceptance import Command
from agentsam.control.local import LocalControl
from agentsam.tasks import Task, start_task
from tests.support import agentsam, agentsam_json, make_repository
from tests.support.tasks import CALCULATOR, IS_FIXED, Sample

MONOREPO = {
    "check.sh": "true\n",
    "api/check.sh": "grep -q right value\n",
    "api/value": "wrong\n",
    "agentsam.toml": '[task]\ngates = ["sh check.sh"]\n[commands]\nlint = "sh check.sh"\n',
}


@pytest.fixture
def sample(tmp_path):
    with contextlib.closing(Sample(tmp_path, CALCULATOR | MONOREPO)) as sample:
        yield sample


def test_a_typed_gate_belongs_to_its_folder_and_the_settings_to_the_top(tmp_path):
    inside = make_repository(tmp_path / "project", MONOREPO) / "api"

    def task(*flags):
        return agentsam_json("run", "start", "Mend", "--dry-run", *flags, cwd=inside)["task"]

    flags = ["--gate", "sh check.sh", "--gate", "lint", "--keep-green", "--known-failure", "t::a"]
    typed = task(*flags)
    assert {name: c["folder"] for name, c in typed["commands"].items()} == {
        "gate": "api",
        "lint": "",
    }
    assert typed["acceptance"]["keepGreen"] and typed["acceptance"]["knownFailures"] == ["t::a"]
    assert task()["commands"]["gate"]["folder"] == ""


@pytest.mark.parametrize("host", [False, True])
def test_a_nodes_command_runs_in_its_folder(sample, host):
    node = {"id": "look", "execution": {"command": "look"}}
    task = {
        "commands": {"look": {"run": "cat value", "folder": "./api/", "host": host}},
        "execution": {"strategy": "sequence", "nodes": [node]},
    }
    assert sample.run(task)["result"]["output"] == "wrong"


@pytest.mark.parametrize("folder", ["/etc", "../beside", "api/../..", "a\nb"])
def test_a_folder_is_inside_the_repository(folder):
    with pytest.raises(ValueError, match="not a folder inside the repository"):
        Command(run="true", folder=folder)


@pytest.mark.parametrize("pattern", ["!", "a\\", "[z-a]", "[", "./docs", "../x", "a\nb", ""])
def test_a_bad_pattern_is_refused_wherever_it_is_written(sample, pattern):
    node = {"id": "a", "objective": "Do", "acceptance": {"allowEdit": [pattern]}}
    for given in (
        {"task": "Mend", "allow_edit": [pattern]},
        {"task": Task(objective="Mend", acceptance={"allowEdit": [pattern]})},
        {"task": Task(objective="Mend", execution={"strategy": "sequence", "nodes": [node]})},
    ):
        with pytest.raises(AgentsamError, match=r"allow.?[eE]dit\[0\]") as refusal:
            start_task(sample.app, **given, agent_command="true", runtime="local")
        assert refusal.value.code == "input_invalid"
    assert sample.control.runs() == []


@pytest.mark.slow
def test_a_bad_pattern_exits_2_with_no_run(tmp_path):
    root = make_repository(tmp_path / "project", MONOREPO)
    start = ["run", "start", "Mend", "--agent-command", "true"]
    said = agentsam(*start, "--allow-edit", "[z-a]", cwd=root, status=2).stderr
    assert "--allow-edit: '[z-a]' is not a gitignore pattern" in said
    (root / "agentsam.toml").write_text('[task]\nallow_edit = ["!"]\n')
    assert "agentsam.toml: task.allow_edit[0]" in agentsam(*start, cwd=root, status=2).stderr
    with contextlib.closing(App(project=root)) as app:
        assert LocalControl(app).runs() == []


def test_a_run_id_stands_for_one_request(sample):
    flags = {"gates": [IS_FIXED], "agent_command": "true", "runtime": "local", "run_id": "one"}
    assert start_task(sample.app, "Mend", **flags) == "one"
    assert start_task(sample.app, "Mend", **flags, approve=False) == "one"
    for objective, more in (("Another", {}), ("Mend", {"gates": ["true"]})):
        with pytest.raises(AgentsamError, match="different request") as refusal:
            start_task(sample.app, objective, **flags | more)
        assert refusal.value.code == "already_exists"
    unnamed = start_task(sample.app, "Mend", **flags | {"run_id": None})
    with pytest.raises(AgentsamError, match="different request"):
        start_task(sample.app, "Another", **flags | {"run_id": unnamed})
    assert len(sample.control.runs()) == 2


def one_node(**node):
    return {"execution": {"strategy": "sequence", "nodes": [{"id": "a", **node}]}}


@pytest.mark.parametrize(
    ("task", "flags", "said"),
    [
        ({}, {"gates": ["a\0b"]}, "commands.gate.run: it holds a NUL"),
        ({}, {"gates": ["true " * 30_000]}, "put it in a script"),
        ({}, {"agent_command": "a\0"}, "The agent command: it holds a NUL"),
        ({"environment": {"setup": "a\0"}}, {}, "environment.setup"),
        ({"commands": {"a": {"run": "true", "hidden": "a\0"}}}, {}, "commands.a.hidden"),
        ({"context": [{"id": "a", "contentRef": "a\0"}]}, {}, "contentRef"),
        (one_node(execution={"wait": {"url": "ci.example.invalid"}}), {}, "starts with http://"),
        (one_node(execution={"wait": {"event": "a\nb"}}), {}, "wait.event"),
        (one_node(execution={"workflow": "a\nb"}), {}, "execution.workflow"),
        (one_node(objective="Read", inputs=[{"name": "f", "from": "file:../x"}]), {}, "plain path"),
    ],
)
def test_what_could_never_run_is_refused_before_a_run_exists(sample, task, flags, said):
    flags = {"agent_command": "true", "runtime": "local"} | flags
    with pytest.raises(AgentsamError, match=said) as refusal:
        start_task(sample.app, Task(objective="Mend", **task), **flags)
    assert refusal.value.code == "input_invalid"
    assert sample.control.runs() == []


@pytest.mark.parametrize(("agent", "status"), [("echo wrong again", 1), ("echo right", 0)])
@pytest.mark.slow
def test_a_gate_runs_where_it_was_typed(tmp_path, agent, status):
    inside = make_repository(tmp_path / "project", MONOREPO) / "api"
    flags = ["--agent-command", f'{agent} > "$(git rev-parse --show-toplevel)/api/value"']
    flags += ["--gate", "sh check.sh", "--max-revisions", "0", "--runtime", "local"]
    receipt = agentsam_json("run", "start", "Mend", *flags, cwd=inside, status=status)
    assert receipt["work"]["stopReason"] == ("revision_limit" if status else "accepted")
