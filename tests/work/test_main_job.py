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


def test_a_failure_goes_back_as_feedback_and_the_mended_work_becomes_a_branch(bench):
    bench.model.write(write("calc.py", WRONG), scope="r0")
    bench.model.write(write("calc.py", FIXED), scope="r1")
    before = git(bench.root, "rev-parse", "HEAD"), git(bench.root, "ls-files", "--stage")

    receipt = bench.run(gates=[PYTEST])

    assert (receipt["stopReason"], receipt["revision"], receipt["gates"]) == ("accepted", 1, "pass")
    assert receipt["result"]["branch"] == f"agentsam/{bench.id}"
    assert git(bench.root, "show", f"agentsam/{bench.id}:calc.py") == FIXED
    assert (
        git(bench.root, "rev-parse", f"agentsam/{bench.id}^{{tree}}").strip()
        == (receipt["result"]["tree"])
    )
    assert (bench.root / "calc.py").read_text() == BROKEN
    assert (git(bench.root, "rev-parse", "HEAD"), git(bench.root, "ls-files", "--stage")) == before
    assert git(bench.root, "status", "--porcelain") == ""
    first, second = bench.prompts()
    assert "assert -1 == 5" in first
    assert "test.failure at tests/test_calc.py" in second
    assert "assert 6 == 5" in second
    assert bench.control.apply(bench.id)["changes"] == [{"path": "calc.py", "status": "modified"}]
    assert (bench.root / "calc.py").read_text() == FIXED


def test_code_is_retrieved_and_the_gate_is_run_before_any_model_call(bench):
    bench.model.write(write("calc.py", FIXED))
    bench.run(gates=[IS_FIXED])
    order = [
        (event["eventType"], event.get("stepId", "")) for event in bench.control.events(bench.id)
    ]
    first_model_step = min(
        i for i, (_, step) in enumerate(order) if bench.model.requests()[0]["step"] == step
    )
    assert order.index(("step.completed", "start/gate")) < first_model_step
    assert [kind for kind, _ in order].index("knowledge.retrieved") < first_model_step
    assert "return a - b" in bench.prompts()[0]
    assert bench.control.receipt(bench.id)["retrievals"][0]["bytesInjected"] > 0


def test_revisions_are_bounded_and_refused_work_has_no_branch(bench):
    bench.model.write(write("calc.py", WRONG), "All tests pass.")
    receipt = bench.run(gates=[IS_FIXED], max_revisions=1)
    assert (receipt["stopReason"], receipt["revision"]) == ("revision_limit", 1)
    assert receipt["result"]["branch"] is None
    assert len(bench.prompts()) == 2
    assert git(bench.root, "branch", "--list", "agentsam/*") == ""
    assert [finding["category"] for finding in receipt["openFindings"]] == ["command.failed"]
    assert "a * b" in bench.control.diff(bench.id)["patch"]
    with pytest.raises(AgentsamError, match="not accepted"):
        bench.control.apply(bench.id)
    with pytest.raises(AgentsamError, match="start a new run"):
        bench.control.retry(bench.id)


def test_an_approval_is_asked_for_again_for_a_revised_tree(bench):
    bench.model.write(write("calc.py", FIXED), scope="r0")
    bench.model.write(write("calc.py", FIXED + "# sums\n"), scope="r1")
    assert bench.run(gates=[IS_FIXED], approve=True)["stopReason"] is None
    (first,) = bench.waits()
    assert bench.control.state(bench.id)["status"] == "approval"

    bench.control.reject(bench.id, note="Add a comment")
    bench.restart()
    receipt = bench.work()
    (second,) = bench.waits()
    assert "The person who reviewed it asks: Add a comment" in bench.prompts("r1")[0]
    assert second["id"] != first["id"]
    assert second["request"]["action"]["tree"] != first["request"]["action"]["tree"]
    assert "# sums" in bench.control.diff(bench.id)["patch"]
    assert "# sums" not in bench.control.diff(bench.id, revision=0)["patch"]
    with pytest.raises(AgentsamError, match="already rejected"):
        bench.control.approve(bench.id, first["id"])

    bench.control.approve(bench.id, by="ada")
    receipt = bench.work()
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


def test_waking_a_run_is_not_approving_it(bench):
    bench.model.write(write("calc.py", FIXED))
    bench.run(gates=[IS_FIXED], approve=True)
    calls = len(bench.model.requests())
    bench.control.signal(bench.id, "work/r0/approval", {"approved": True})
    bench.clock.advance(86_400)
    assert bench.work()["stopReason"] is None
    assert len(bench.model.requests()) == calls


@pytest.mark.parametrize("rejection", [{}, {"note": "No.", "final": True}])
def test_a_rejection_that_asks_for_nothing_ends_the_run(bench, rejection):
    bench.model.write(write("calc.py", FIXED))
    bench.run(gates=[IS_FIXED], approve=True)
    bench.control.reject(bench.id, **rejection)
    receipt = bench.work()
    assert (receipt["stopReason"], receipt["revision"]) == ("failed", 0)
    assert statuses(receipt) == {"gate": "pass", "approval": "fail", "integrity": "pass"}


def test_an_approval_that_expires_needs_a_human_and_a_retry_asks_again(bench):
    bench.model.write(write("calc.py", FIXED))
    bench.run({"acceptance": {"timeout": "1h"}}, gates=[IS_FIXED], approve=True)
    bench.clock.advance(3601)
    assert bench.work()["stopReason"] == "needs_human"
    calls = len(bench.model.requests())
    bench.id = bench.control.retry(bench.id)
    bench.work()
    bench.control.approve(bench.id)
    receipt = bench.work()
    assert receipt["result"]["branch"] == f"agentsam/{bench.id}"
    assert len(bench.model.requests()) == calls
    assert bench.control.verify(bench.id, rerun=True)["ok"]


def test_a_gate_that_cannot_start_is_reported_before_a_model_is_paid(bench, monkeypatch):
    tool = bench.folder / "bin" / "checker"
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    receipt = bench.run(gates=["checker"])
    assert receipt["stopReason"] == "blocked"
    assert "`checker` cannot start" in receipt["stopMessage"]
    assert bench.model.requests() == []

    write_files(tool.parent, {"checker": "#!/bin/sh\n"})
    tool.chmod(0o755)
    bench.id = bench.control.retry(bench.id)
    assert bench.work()["stopReason"] == "accepted"


def test_the_receipt_says_how_little_was_proven(bench):
    bench.model.write(write("calc.py", WRONG))
    ungated = bench.run()
    assert (ungated["stopReason"], ungated["gates"]) == ("accepted", "unevaluated")
    assert "Nothing was proven: the task has no gate." in ungated["caveats"]
    caveats = " ".join(bench.run(gates=["true"])["caveats"])
    for weakness in ("already passed at the start", "no test identities", "agent ran on local"):
        assert weakness in caveats


def test_an_agent_that_fails_is_forgiven_only_if_a_gate_shows_the_work_done(bench):
    mended = bench.run(agent_command="sed -i s/-/+/ calc.py; exit 7", gates=[IS_FIXED])
    assert mended["stopReason"] == "accepted"
    assert "agent.failed" in categories(mended)
    idle = bench.run(agent_command="echo out of credit; exit 7", gates=["true"], max_revisions=0)
    assert idle["stopReason"] == "revision_limit"
    assert "out of credit" in idle["stopMessage"]


def test_a_spent_budget_and_a_passed_deadline_and_a_cancel_each_have_their_stop_reason(bench):
    bench.model.write(write("calc.py", FIXED))
    spent = bench.run({"execution": {"budget": {"maxModelCalls": 1}}}, gates=[IS_FIXED])
    assert spent["stopReason"] == "budget_exhausted"

    bench.run({"execution": {"budget": {"deadline": "1h"}}}, approve=True)
    bench.clock.advance(3601)
    assert bench.work()["stopReason"] == "budget_exhausted"
    assert bench.control.get(bench.id)["status"] == "timed_out"

    bench.run(approve=True)
    bench.control.cancel(bench.id)
    cancelled = bench.work()
    assert (cancelled["stopReason"], cancelled["result"]["branch"]) == ("cancelled", None)
    assert cancelled["nodes"]["work"]["status"] == "cancelled"


def test_the_run_works_on_the_repository_as_it_was_when_it_started(make_bench):
    bench = make_bench(CALCULATOR | {"agentsam.toml": f'[commands]\ncheck = "{IS_FIXED}"\n'})
    write_files(bench.root, {"notes.txt": "uncommitted\n"})
    bench.start(
        agent_command="test -f notes.txt && test ! -f later.txt", gates=["check"], max_revisions=0
    )
    write_files(
        bench.root,
        {"later.txt": "", "calc.py": FIXED, "agentsam.toml": '[commands]\ncheck = "true"\n'},
    )
    bench.restart()
    receipt = bench.work()
    assert receipt["stopReason"] == "revision_limit"
    assert categories(receipt) == {"command.failed"}


def test_settings_give_the_gates_and_flags_win(make_bench):
    settings = f'[task]\ngates = ["{IS_FIXED}"]\nmax_revisions = 0\n'
    bench = make_bench(CALCULATOR | {"agentsam.toml": settings})
    refused = bench.run()
    assert (refused["stopReason"], refused["revision"]) == ("revision_limit", 0)
    assert bench.run(max_revisions=1)["revision"] == 1
    assert bench.run(gates=["true"])["stopReason"] == "accepted"


def test_a_repeated_run_id_returns_the_first_run(bench):
    first = bench.start(run_id="nightly-1")
    assert bench.start(run_id="nightly-1", objective="Another") == first
    assert bench.work()["objective"] == "Make add add"
    with pytest.raises(AgentsamError, match="branch"):
        bench.start(run_id="a..b")


def test_pruning_a_run_releases_its_snapshots(bench):
    bench.model.write(write("calc.py", FIXED))
    bench.run()
    store = bench.root / ".agentsam" / "snapshots.git"
    assert git(store, "for-each-ref")
    bench.clock.advance(10)
    bench.app.prune(1)
    bench.app.work(until_idle=True)
    assert git(store, "for-each-ref") == ""
    assert git(bench.root, "show", f"agentsam/{bench.id}:calc.py") == FIXED


def test_python_takes_the_same_typed_objects(bench):
    app = App(project=bench.root)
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
