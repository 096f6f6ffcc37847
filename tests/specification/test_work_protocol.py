"""What the work protocol must do, seen only through the public API, the command and HTTP."""

import json
from pathlib import Path

import jsonschema
import pytest

from agentsam import AgentsamError
from agentsam.tasks import Receipt, Task, start_task, work_task
from tests.support import agentsam, agentsam_json, write_files
from tests.support.server import Served
from tests.support.tasks import FIXED, IS_FIXED, gate, review, reviewed, rubric, write

LOOK = {"id": "look", "kind": "analysis", "objective": "Find the cause"}
MEND = {"id": "mend", "objective": "Mend it"}


@pytest.fixture
def perform(app, model):
    name = model.write("Done.")

    def perform(strategy="single", nodes=(), **task):
        execution = {"strategy": strategy, "nodes": nodes}
        task = Task.model_validate({"objective": "Make add add", "execution": execution, **task})
        return work_task(app, start_task(app, task, model=name, runtime="local"))

    return perform


def test_a_task_runs_through_sequence_evidence_review_revision_and_receipt(perform, model):
    model.write(write("calc.py", FIXED), scope="work/r1")
    model.write(review("pass"), scope="review")
    receipt = perform(
        "sequence",
        [LOOK, MEND],
        commands={"tests": IS_FIXED},
        rubrics={"quality": rubric("clear")},
        acceptance={"criteria": [gate("tests"), reviewed("quality")]},
    )
    assert (receipt.stop_reason, receipt.revision, receipt.draft) == ("accepted", 1, False)
    said = [(feedback.source, feedback.verdict) for feedback in receipt.feedback]
    assert said == [("machine", "revise"), ("machine", "pass"), ("review", "pass")]


def test_a_fanout_and_reduce_surfaces_a_genuine_conflict(perform, model):
    for name in ("left", "right"):
        model.write(json.dumps({"claims": [{"subject": "cause", "value": name}]}), scope=name)
    nodes = [LOOK | {"id": name, "output": {"type": "claims"}} for name in ("left", "right")]
    (conflict,) = perform("map_reduce", nodes).conflicts
    assert ([side.value for side in conflict.sides], conflict.winner) == (["left", "right"], None)


def test_a_required_criterion_is_a_hard_gate_whatever_the_score(perform, model):
    model.write(write("calc.py", FIXED))
    receipt = perform(
        commands={"small": "false", "large": "true"},
        acceptance={"criteria": [gate("small", weight=1), gate("large", weight=999)]},
        feedback={"maxRevisions": 0},
    )
    assert (receipt.score, receipt.gates, receipt.result.branch) == (0.999, "fail", None)


def test_trust_labels_survive_prompt_compilation(perform, model):
    trusts = ("trusted", "user_supplied", "external", "untrusted")
    perform(context=[{"id": t, "trust": t, "contentRef": t, "content": "Words"} for t in trusts])
    for trust in trusts:
        assert f'source="{trust}" trust="{trust}">\nWords' in model.requests()[0]["user"]


def test_no_transcript_passes_between_nodes(perform, model):
    model.write(model.call("run_command", command="echo an aside"), "The sign", scope="look")
    model.write(write("calc.py", FIXED), scope="mend")
    perform("sequence", [LOOK, MEND])
    last = model.requests()[-1]
    assert ("The sign" in last["user"], "an aside" in json.dumps(last)) == (True, False)


def test_tasks_use_the_engines_own_runs_and_errors(perform, app):
    node = {"id": "bad", "execution": {"command": "bad"}}
    receipt = perform("fanout", [node], commands={"bad": "false"})
    assert [run.status for run in app.tree(receipt.run_id) if run.kind == "run"] == ["failed"] * 2
    with pytest.raises(AgentsamError) as raised:
        app.result(receipt.run_id)
    assert (raised.value.code, raised.value.retry_class) == ("command_failed", "replan")


def test_progress_can_be_drawn_from_run_state_alone(perform, app):
    receipt = perform(
        "sequence", [LOOK, {"id": "ask", "kind": "approval", "objective": "Go on?"}, MEND]
    )
    with Served(app, worker=False) as server:
        state = server.get(f"/v1/runs/{receipt.run_id}/state")
    steps = [
        (n["label"], n["status"]) for n in state["nodes"].values() if n.get("parent") == "work"
    ]
    assert steps[:3] == [
        ("Find the cause", "completed"),
        ("Go on?", "approval"),
        ("Mend it", "pending"),
    ]
    assert (state["status"], state["progress"]["current"]) == ("approval", 1)


def test_recording_feedback_changes_no_behaviour(perform, model, root):
    run_id = perform(expectedOutput={"type": "text"}).run_id
    agentsam("feedback", "record", run_id, "needs-changes", "--note", "Make add subtract", cwd=root)
    perform(expectedOutput={"type": "text"})
    before, after = ((request["system"], request["user"]) for request in model.requests())
    assert before == after


def test_brand_findings_are_ordinary_feedback_and_say_that_they_are_no_legal_advice(root):
    agentsam("brand", "init", cwd=root)
    marks = {"marks": [{"name": "AcmeCloud", "owner": "Acme Inc."}]}
    write_files(
        root, {"brand/marks.json": json.dumps(marks), "package.json": '{"name": "acmecloud-pro"}'}
    )
    feedback = agentsam_json("brand", "check", cwd=root, status=1)
    jsonschema.validate(feedback, agentsam_json("schema", "feedback", cwd=root))
    assert "brand.naming" in {finding["category"] for finding in feedback["findings"]}
    assert "not legal advice" in json.dumps(feedback).lower()


def test_schemas_validate_their_fixtures_and_are_forward_compatible(root):
    fixtures = json.loads((Path(__file__).parents[1] / "work" / "fixtures.json").read_text())
    assert set(fixtures) <= set(agentsam_json("schema", cwd=root))
    fixture = fixtures["agentsam.receipt.v1"] | {"addedLater": 1}
    jsonschema.validate(fixture, agentsam_json("schema", "receipt", cwd=root))
    assert Receipt.model_validate(fixture).to_wire()["addedLater"] == 1
    with pytest.raises(AgentsamError, match=r"agentsam\.receipt\.v2"):
        Receipt.model_validate(fixture | {"schema": "agentsam.receipt.v2"})
