import pytest

from agentsam import AgentsamError, App
from agentsam.tasks import Acceptance, Criterion, Evaluator, Task, start_task, work_task
from tests.support import git, write_files
from tests.support.tasks import (
    BROKEN,
    CALCULATOR,
    FIXED,
    IS_FIXED,
    PYTEST,
    categories,
    statuses,
    write,
)

WRONG = "def add(a, b):\n    return a * b\n"


def test_a_failure_goes_back_as_feedback_and_the_mended_work_becomes_a_branch(sample):
    sample.model.write(write("calc.py", WRONG), scope="r0")
    sample.model.write(write("calc.py", FIXED), scope="r1")
    before = git(sample.root, "rev-parse", "HEAD"), git(sample.root, "ls-files", "--stage")

    receipt = sample.run(gates=[PYTEST])

    assert (receipt["stopReason"], receipt["revision"], receipt["gates"]) == ("accepted", 1, "pass")
    assert receipt["result"]["branch"] == f"agentsam/{sample.id}"
    assert git(sample.root, "show", f"agentsam/{sample.id}:calc.py") == FIXED
    assert (
        git(sample.root, "rev-parse", f"agentsam/{sample.id}^{{tree}}").strip()
        == (receipt["result"]["tree"])
    )
    assert (sample.root / "calc.py").read_text() == BROKEN
    assert (
        git(sample.root, "rev-parse", "HEAD"),
        git(sample.root, "ls-files", "--stage"),
    ) == before
    assert git(sample.root, "status", "--porcelain") == ""
    first, second = sample.prompts()
    assert "assert -1 == 5" in first
    assert "test.failure at tests/test_calc.py" in second
    assert "assert 6 == 5" in second
    assert sample.control.apply(sample.id)["changes"] == [{"path": "calc.py", "status": "modified"}]
    assert (sample.root / "calc.py").read_text() == FIXED


def test_code_is_retrieved_and_the_gate_is_run_before_any_model_call(sample):
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED])
    order = [
        (event["eventType"], event.get("stepId", "")) for event in sample.control.events(sample.id)
    ]
    first_model_step = min(
        i for i, (_, step) in enumerate(order) if sample.model.requests()[0]["step"] == step
    )
    assert order.index(("step.completed", "start/gate")) < first_model_step
    assert [kind for kind, _ in order].index("knowledge.retrieved") < first_model_step
    assert "return a - b" in sample.prompts()[0]
    assert sample.control.receipt(sample.id)["retrievals"][0]["bytesInjected"] > 0


def test_revisions_are_bounded_and_refused_work_has_no_branch(sample):
    sample.model.write(write("calc.py", WRONG), "All tests pass.")
    receipt = sample.run(gates=[IS_FIXED], max_revisions=1)
    assert (receipt["stopReason"], receipt["revision"]) == ("revision_limit", 1)
    assert receipt["result"]["branch"] is None
    assert len(sample.prompts()) == 2
    assert git(sample.root, "branch", "--list", "agentsam/*") == ""
    assert [finding["category"] for finding in receipt["openFindings"]] == ["command.failed"]
    assert "a * b" in sample.control.diff(sample.id)["patch"]
    with pytest.raises(AgentsamError, match="not accepted"):
        sample.control.apply(sample.id)


def test_an_approval_is_asked_for_again_for_a_revised_tree(sample):
    sample.model.write(write("calc.py", FIXED), scope="r0")
    sample.model.write(write("calc.py", FIXED + "# sums\n"), scope="r1")
    assert sample.run(gates=[IS_FIXED], approve=True)["stopReason"] is None
    (first,) = sample.waits()
    assert sample.control.state(sample.id)["status"] == "approval"

    sample.control.reject(sample.id, note="Add a comment")
    sample.restart()
    receipt = sample.work()
    (second,) = sample.waits()
    assert "The person who reviewed it asks: Add a comment" in sample.prompts("r1")[0]
    assert second["id"] != first["id"]
    assert second["request"]["action"]["tree"] != first["request"]["action"]["tree"]
    assert "# sums" in sample.control.diff(sample.id)["patch"]
    assert "# sums" not in sample.control.diff(sample.id, revision=0)["patch"]
    with pytest.raises(AgentsamError, match="already rejected"):
        sample.control.approve(sample.id, first["id"])

    sample.control.approve(sample.id, second["id"], by="ada")
    receipt = sample.work()
    assert receipt["stopReason"] == "accepted"
    cited = {name for criterion in receipt["criteria"] for name in criterion["evidence"]}
    assert {e["tree"] for e in receipt["evidence"] if e["id"] in cited} == {
        receipt["result"]["tree"]
    }
    assert [f["verdict"] for f in receipt["feedback"] if f["source"] == "human"] == [
        "revise",
        "pass",
    ]
    assert receipt["feedback"][-1]["author"] == "ada"


def test_waking_a_run_is_not_approving_it(sample):
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED], approve=True)
    calls = len(sample.model.requests())
    sample.control.signal(sample.id, "work/r0/approval", {"approved": True})
    sample.clock.advance(86_400)
    assert sample.work()["stopReason"] is None
    assert len(sample.model.requests()) == calls


@pytest.mark.parametrize("rejection", [{}, {"note": "No.", "final": True}])
def test_a_rejection_that_asks_for_nothing_ends_the_run(sample, rejection):
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED], approve=True)
    sample.control.reject(sample.id, **rejection)
    receipt = sample.work()
    assert (receipt["stopReason"], receipt["revision"]) == ("failed", 0)
    assert statuses(receipt) == {"gate": "pass", "approval": "fail", "integrity": "pass"}


def test_an_approval_that_expires_needs_a_human_and_a_retry_asks_again(sample):
    sample.model.write(write("calc.py", FIXED))
    sample.run({"acceptance": {"timeout": "1h"}}, gates=[IS_FIXED], approve=True)
    sample.clock.advance(3601)
    assert sample.work()["stopReason"] == "needs_human"
    calls = len(sample.model.requests())
    sample.id = sample.control.retry(sample.id)
    sample.work()
    sample.control.approve(sample.id)
    receipt = sample.work()
    assert receipt["result"]["branch"] == f"agentsam/{sample.id}"
    assert len(sample.model.requests()) == calls
    assert sample.control.verify(sample.id, rerun=True)["ok"]


def test_a_gate_that_cannot_start_is_reported_before_a_model_is_paid(sample, monkeypatch):
    tool = sample.folder / "bin" / "checker"
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    receipt = sample.run(gates=["checker"])
    assert receipt["stopReason"] == "blocked"
    assert "`checker` cannot start" in receipt["stopMessage"]
    assert sample.model.requests() == []

    write_files(tool.parent, {"checker": f"#!/bin/sh\n{IS_FIXED}\n"})
    sample.model.write(write("calc.py", FIXED))
    tool.chmod(0o755)
    sample.id = sample.control.retry(sample.id)
    assert sample.work()["stopReason"] == "accepted"


def test_the_receipt_says_how_little_was_proven(sample):
    sample.model.write(write("calc.py", WRONG))
    ungated = sample.run()
    assert (ungated["stopReason"], ungated["gates"]) == (None, "unevaluated")
    assert ungated["proof"]["sentence"] == "Unproven: no gate was run on this change."
    kept = sample.run(gates=["true"], keep_green=True)
    assert (kept["stopReason"], kept["proof"]["level"]) == ("accepted", "kept_green")
    for weakness in ("no test identities", "agent ran on local"):
        assert weakness in " ".join(kept["caveats"])


def test_an_agent_that_fails_is_forgiven_only_if_a_gate_shows_the_work_done(sample):
    mended = sample.run(agent_command="sed -i s/-/+/ calc.py; exit 7", gates=[IS_FIXED])
    assert mended["stopReason"] == "accepted"
    assert "agent.failed" in categories(mended)
    idle = sample.run(agent_command="echo out of credit; exit 7", gates=["true"], max_revisions=0)
    assert idle["stopReason"] == "revision_limit"
    assert "out of credit" in idle["stopMessage"]


def test_a_spent_budget_and_a_passed_deadline_and_a_cancel_each_have_their_stop_reason(sample):
    sample.model.write(write("calc.py", FIXED))
    spent = sample.run({"execution": {"budget": {"maxModelCalls": 1}}}, gates=[IS_FIXED])
    assert spent["stopReason"] == "budget_exhausted"

    sample.run({"execution": {"budget": {"deadline": "1h"}}}, approve=True)
    sample.clock.advance(3601)
    assert sample.work()["stopReason"] == "budget_exhausted"
    assert sample.control.get(sample.id)["status"] == "timed_out"

    sample.run(approve=True)
    sample.control.cancel(sample.id)
    cancelled = sample.work()
    assert (cancelled["stopReason"], cancelled["result"]["branch"]) == ("cancelled", None)
    assert cancelled["nodes"]["work"]["status"] == "cancelled"


def test_the_run_works_on_the_repository_as_it_was_when_it_started(make_sample):
    sample = make_sample(CALCULATOR | {"agentsam.toml": f'[commands]\ncheck = "{IS_FIXED}"\n'})
    write_files(sample.root, {"notes.txt": "uncommitted\n"})
    sample.start(
        agent_command="touch made; test -f notes.txt && test ! -f later.txt",
        gates=["check"],
        max_revisions=0,
    )
    write_files(
        sample.root,
        {"later.txt": "", "calc.py": FIXED, "agentsam.toml": '[commands]\ncheck = "true"\n'},
    )
    sample.restart()
    receipt = sample.work()
    assert receipt["stopReason"] == "revision_limit"
    assert categories(receipt) == {"command.failed"}


def test_settings_give_the_gates_and_flags_win(make_sample):
    settings = f'[task]\ngates = ["{IS_FIXED}"]\nmax_revisions = 0\n'
    sample = make_sample(CALCULATOR | {"agentsam.toml": settings})
    sample.model.write(write("calc.py", WRONG))
    refused = sample.run()
    assert (refused["stopReason"], refused["revision"]) == ("revision_limit", 0)
    assert sample.run(max_revisions=1)["revision"] == 1
    assert sample.run(gates=["true"], keep_green=True)["stopReason"] == "accepted"


def test_a_repeated_run_id_returns_the_first_run(sample):
    first = sample.start(run_id="nightly-1")
    assert sample.start(run_id="nightly-1") == first
    assert sample.work()["objective"] == "Make add add"
    with pytest.raises(AgentsamError, match="branch"):
        sample.start(run_id="a..b")


def test_pruning_a_run_releases_its_snapshots(sample):
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED])
    store = sample.root / ".git/agentsam/snapshots.git"
    assert git(store, "for-each-ref")
    sample.clock.advance(10)
    sample.app.prune(1)
    sample.app.work(until_idle=True)
    assert git(store, "for-each-ref") == ""
    assert git(sample.root, "show", f"agentsam/{sample.id}:calc.py") == FIXED


def test_python_takes_the_same_typed_objects(sample):
    app = App(project=sample.root)
    criterion = Criterion(id="fixed", evaluator=Evaluator(type="command", command_ref="check"))
    task = Task(
        objective="Mend", commands={"check": IS_FIXED}, acceptance=Acceptance(criteria=[criterion])
    )
    run_id = start_task(app, task, agent_command="sed -i s/-/+/ calc.py", approve=True)
    assert work_task(app, run_id).draft
    app.approve(run_id)
    assert work_task(app, run_id).result.branch == f"agentsam/{run_id}"
    with pytest.raises(AgentsamError, match="Did you mean 'acceptance'"):
        start_task(app, Task(objective="Mend", acceptence=task.acceptance), agent_command="true")
    app.close()
