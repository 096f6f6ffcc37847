import json

import pytest

from agentsam import AgentsamError
from tests.support import git
from tests.support.tasks import FIXED, IS_FIXED, gate, write


def tool(name, **more):
    return {"id": name, "execution": {"command": name}, **more}


def parallel(nodes, commands, strategy="map_reduce", **execution):
    return {"execution": {"strategy": strategy, "nodes": nodes, **execution}, "commands": commands}


def on_branch(sample, path):
    return git(sample.root, "show", f"agentsam/{sample.id}:{path}")


def test_a_reduce_runs_once_in_declared_order_with_an_entry_for_the_failure(sample):
    long = {
        "id": "long",
        "strategy": "sequence",
        "nodes": [tool("one"), tool("two"), tool("three")],
    }
    commands = {name: f"echo {name}" for name in ("one", "two", "three", "short")} | {
        "bad": "exit 4"
    }
    task = parallel([long, tool("bad"), tool("short")], commands, failurePolicy="collect_all")
    receipt = sample.run(task, model=None)
    first, second, third = receipt["result"]["output"]["results"]
    assert (first["output"], third["output"]) == ("three", "short")
    assert (second["node"], second["status"]) == ("bad", "failed")
    assert "status 4" in second["error"]["message"]
    assert [event["label"] for event in sample.control.events(sample.id)].count(
        "reduce completed"
    ) == 1
    assert (receipt["stopReason"], receipt["nodes"]["bad"]["status"]) == ("accepted", "failed")


def test_fail_fast_cancels_the_rest_and_a_retry_resumes_them(sample):
    waiting = {"id": "slow", "execution": {"wait": {"event": "go"}}}
    task = parallel([waiting, tool("bad")], {"bad": f"cat '{sample.folder}/there'"}, "fanout")
    receipt = sample.run(task, model=None)
    assert receipt["stopReason"] == "failed"
    assert receipt["stopMessage"].startswith("bad: ")
    assert receipt["nodes"]["slow"]["status"] == "cancelled"

    (sample.folder / "there").write_text("now")
    sample.id = sample.control.retry(sample.id)
    sample.work()
    sample.control.signal(sample.id, "go", "gone")
    assert [entry["output"] for entry in sample.work()["result"]["output"]] == ["gone", "now"]


@pytest.mark.parametrize(("needed", "stop"), [(1, "accepted"), (3, "failed")])
def test_minimum_success_ends_as_soon_as_the_outcome_is_known(sample, needed, stop):
    nodes = [tool("bad"), tool("good"), {"id": "never", "execution": {"wait": {"event": "no"}}}]
    policy = {"failurePolicy": "minimum_success", "minimumSuccess": needed}
    receipt = sample.run(parallel(nodes, {"bad": "false", "good": "true"}, **policy), model=None)
    assert (receipt["stopReason"], receipt["nodes"]["never"]["status"]) == (stop, "cancelled")


def test_a_fanout_over_a_produced_list_merges_the_changes_of_its_workspaces(sample):
    each = {
        "id": "each",
        "strategy": "fanout",
        "execution": {"over": "nodes.names", "concurrency": 2},
        "nodes": [tool("make", kind="transform")],
    }
    commands = {"names": """echo '["a", "b", "c"]'""", "make": 'ls > "$AGENTSAM_INPUT_ITEM.txt"'}
    task = parallel([tool("names", output={"type": "json"}), each], commands, "sequence")
    receipt = sample.run(task, model=None, gates=["test -f c.txt"])
    assert [change["path"] for change in receipt["result"]["changes"]] == [
        "a.txt",
        "b.txt",
        "c.txt",
    ]
    assert "a.txt" not in on_branch(sample, "c.txt")
    assert receipt["nodes"]["make[2]"]["label"] == "make: b"


def test_concurrency_bounds_the_branches_under_way(sample):
    task = {
        "inputs": {"names": list("abcde")},
        "execution": {
            "strategy": "fanout",
            "over": "task.inputs.names",
            "concurrency": 2,
            "nodes": [{"id": "hold", "execution": {"wait": {"event": "free.{{item}}"}}}],
        },
    }
    sample.run(task, model=None)
    assert [wait["request"]["event"] for wait in sample.waits()] == ["free.a", "free.b"]
    sample.control.signal(sample.id, "free.b")
    sample.work()
    assert [wait["request"]["event"] for wait in sample.waits()] == ["free.a", "free.c"]


def test_parallel_questions_each_get_their_own_answer(sample):
    nodes = [{"id": name, "kind": "approval", "objective": f"Is {name} right?"} for name in "abc"]
    sample.run(parallel(nodes, {}, "fanout"), model=None)
    asked = sample.waits()
    with pytest.raises(AgentsamError) as refused:
        sample.control.approve(sample.id)
    assert all(wait["id"] in refused.value.message for wait in asked)
    while asked:
        wait = asked.pop()
        sample.control.approve(sample.id, wait["id"], by=wait["request"]["summary"])
        receipt = sample.work()
        assert [w["id"] for w in sample.waits()] == [w["id"] for w in asked]
    assert {f["subject"]["id"]: f["author"] for f in receipt["feedback"]} == {
        name: f"Is {name} right?" for name in "abc"
    }


def debate(sample, policy):
    """Three agents repeat one claim. A fourth says otherwise, and a gate bears it out."""

    def claims(cause):
        said = [{"subject": "Cause", "value": cause}, {"subject": "file", "value": "calc.py"}]
        return json.dumps({"claims": said})

    sample.model.write(claims("rounding"))
    sample.model.write(claims("the sign"), scope="prover")
    base = {
        "kind": "analysis",
        "objective": "Find the cause",
        "output": {"type": "claims"},
        "inputs": [],
    }
    nodes = [base | {"id": f"guess{number}"} for number in range(3)]
    nodes.append(base | {"id": "prover", "acceptance": {"criteria": [gate("probe")]}})
    probe = {"probe": 'grep -q sign "$AGENTSAM_OUTPUT" && grep -q " - " calc.py'}
    return sample.run(parallel(nodes, probe, conflictPolicy=policy))


def settled(receipt):
    return {claim["subject"]: claim["value"] for claim in receipt["result"]["output"]["claims"]}


def test_a_genuine_conflict_is_surfaced_and_not_outvoted(sample):
    receipt = debate(sample, "surface")
    (conflict,) = receipt["conflicts"]
    assert [side["value"] for side in conflict["sides"]] == ["rounding", "the sign"]
    assert conflict["winner"] is None
    assert settled(receipt) == {"file": "calc.py"}
    assert "The conflict over Cause is not resolved." in receipt["caveats"]


def test_one_proven_claim_beats_three_repeated_ones_which_stay_in_the_receipt(sample):
    receipt = debate(sample, "prefer_evidence")
    (conflict,) = receipt["conflicts"]
    assert settled(receipt)["Cause"] == "the sign"
    assert conflict["sides"][0]["nodes"] == ["guess0", "guess1", "guess2"]
    assert conflict["sides"][conflict["winner"]]["evidence"] == ["prover/r0/probe"]


def test_a_person_settles_a_conflict_on_request(sample):
    debate(sample, "request_review")
    assert "2. prover: the sign" in sample.waits()[0]["request"]["summary"]
    sample.control.answer(sample.id, "neither")
    sample.work()
    sample.control.answer(sample.id, "1")
    receipt = sample.work()
    assert settled(receipt)["Cause"] == "rounding"
    assert receipt["conflicts"][0]["resolvedBy"] == "person"


def rival_changes(sample, policy):
    sample.model.write(
        [write("calc.py", "def add(a, b):\n    return 5\n"), write("hack", "")], scope="hack"
    )
    sample.model.write(write("calc.py", FIXED), scope="real")
    sample.model.write(write("README.md", "Adds.\n"), scope="docs")
    nodes = [
        {"id": name, "objective": "Change it", "inputs": []} for name in ("hack", "docs", "real")
    ]
    nodes[2]["acceptance"] = {"criteria": [gate("check")]}
    return sample.run(parallel(nodes, {"check": IS_FIXED}, conflictPolicy=policy))


def test_a_merge_conflict_is_a_conflict(sample):
    receipt = rival_changes(sample, "surface")
    assert (receipt["stopReason"], receipt["result"]["branch"]) == ("needs_human", None)
    (conflict,) = receipt["conflicts"]
    assert (conflict["kind"], conflict["subject"]) == ("change", "calc.py")
    assert [side["nodes"] for side in conflict["sides"]] == [["hack"], ["real"]]


def test_a_change_that_loses_on_evidence_is_left_out_whole(sample):
    receipt = rival_changes(sample, "prefer_evidence")
    assert [change["path"] for change in receipt["result"]["changes"]] == ["README.md", "calc.py"]
    assert on_branch(sample, "calc.py") == FIXED
    assert len(receipt["conflicts"]) == 1
