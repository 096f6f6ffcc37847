import json

import pytest

from agentsam import AgentsamError
from agentsam.contracts.requests import TaskRequest
from agentsam.control import catalog, feedback, promotions
from agentsam.system.project import Project
from tests.catalog.helpers import cook, criteria
from tests.support import agentsam, git, write_files
from tests.support.tasks import FIXED, IS_FIXED, categories, write

PRESET = "agentsam-catalog/presets/ours.yaml"
MANIFEST = '[project]\nname = "a"\n'
LOCAL = TaskRequest(runtime="local")


def preset(version, *assumed):
    inputs = json.dumps({"assume_declared": assumed})
    head = f"schema: agentsam.preset.v1\nid: ours\nversion: {version}\n"
    return f"{head}cookbook: dependency-audit\ninputs: {inputs}\n"


@pytest.fixture
def bench(make_bench):
    fixture = {"id": "undeclared", "preset": "ours", "expect": {"accepted": False}}
    fixture["files"] = {"pyproject.toml": MANIFEST, "a.py": "import requests"}
    files = {"pyproject.toml": MANIFEST, "a.py": "import bpy", PRESET: preset(1)}
    return make_bench(files | {"agentsam-catalog/fixtures/undeclared.json": json.dumps(fixture)})


def propose(bench, text):
    write_files(bench.folder, {"candidate.yaml": text})
    bench.id = promotions.start(bench.app, bench.folder / "candidate.yaml", LOCAL)
    bench.app.work(until_idle=True)
    return bench.app.get(bench.id)


def approve(bench):
    bench.control.approve(bench.id, by="ada")
    bench.app.work(until_idle=True)
    return bench.app.get(bench.id)


def test_a_false_alarm_leads_to_a_promotion_with_a_receipt_and_a_rollback(bench):
    assert cook(bench, preset="ours")["stopReason"] == "blocked"
    alarm = bench.id
    feedback.record(bench.app, alarm, verdict="pass", note="The host provides bpy")

    propose(bench, preset(2, "bpy"))
    (pending,) = feedback.pending_promotions(bench.app)
    assert (pending["improved"], len(pending["cases"])) == ([f"run {alarm}"], 2)
    assert (bench.root / PRESET).read_text() == preset(1)
    bench.restart()
    assert approve(bench).status == "completed"

    receipt = json.loads(bench.app.artifact(bench.id, "promotion.json"))
    in_force = catalog.show(Project(bench.root), "preset/ours")
    assert (receipt["approvedBy"], receipt["candidate"]["sha256"]) == ("ada", in_force["sha256"])
    assert cook(bench, preset="ours")["stopReason"] == "accepted"
    assert len(feedback.entries(bench.app, kinds=["ending"])) == 2

    agentsam("feedback", "rollback", "preset/ours", cwd=bench.root)
    assert git(bench.root, "status", "--porcelain") == ""
    with pytest.raises(AgentsamError, match="no promotion to undo"):
        promotions.roll_back(bench.app, "ours")
    with pytest.raises(AgentsamError, match="3 or higher"):
        propose(bench, preset(2, "bpy"))


@pytest.mark.parametrize("lets_through", ["requests", "bpy"])
def test_a_candidate_that_regresses_cannot_be_promoted(bench, lets_through):
    cook(bench, preset="ours")  # a refusal that nobody disputes must stand, as a fixture must
    run = propose(bench, preset(2, lets_through))
    assert (run.status, run.error.code) == ("failed", "regressed")
    with pytest.raises(AgentsamError, match="no open approval"):
        bench.control.approve(bench.id)
    retried = bench.control.retry(bench.id)
    bench.app.work(until_idle=True)
    assert bench.app.get(retried).status == "failed"
    assert (bench.root / PRESET).read_text() == preset(1)
    assert len(json.loads(bench.app.artifact(bench.id, "evaluation.json"))["regressed"]) == 1


def test_a_candidate_that_breaks_has_not_refused_anything(bench):
    broken = preset(2).replace('"assume_declared": []', '"boundaries": ["no arrow"]')
    assert propose(bench, broken).error.code == "regressed"


@pytest.mark.slow
def test_a_persons_edit_is_lost_neither_to_a_promotion_nor_to_a_rollback(bench):
    propose(bench, preset(2, "x"))
    write_files(bench.root, {PRESET: preset(1, "mine")})
    assert "has changed since" in approve(bench).error.message
    propose(bench, preset(2, "x"))
    approve(bench)
    write_files(bench.root, {PRESET: preset(2, "mine")})
    with pytest.raises(AgentsamError, match="would lose that"):
        promotions.roll_back(bench.app, "preset/ours")


def test_a_rejected_candidate_changes_nothing_but_the_ledger(bench):
    propose(bench, preset(2, "x"))
    bench.control.reject(bench.id, note="Not needed")
    bench.app.work(until_idle=True)
    (entry,) = feedback.entries(bench.app)
    assert (entry["kind"], entry["entry"], entry["note"]) == (
        "decision",
        "preset/ours",
        "Not needed",
    )
    assert git(bench.root, "status", "--porcelain") == ""


def test_a_candidate_that_nothing_evaluates_is_refused(bench):
    with pytest.raises(AgentsamError, match="cannot be evaluated"):
        propose(bench, preset(1).replace("ours", "unused"))


@pytest.mark.slow
def test_a_skills_new_guide_is_tried_on_an_earlier_failure_and_delivers_nothing(make_bench):
    bench = make_bench()
    cook(bench, "implementation", "Fix add", agent=True, gates=[IS_FIXED], max_revisions=0)
    manifest, guide = catalog.new(
        Project(bench.root), "skill", "implementation", True, bench.folder
    )
    write_files(bench.folder, {guide: "Mind the operator."})
    bench.model.write(write("calc.py", FIXED), when="Mind the operator.")

    who = TaskRequest(model=bench.model_name, runtime="local")
    bench.id = promotions.start(bench.app, bench.folder / manifest, who)
    bench.app.work(until_idle=True)
    assert approve(bench).status == "completed"

    assert len(bench.app.result(bench.id)["improved"]) == 1
    assert git(bench.root, "branch", "--list", "agentsam/*") == ""
    assert catalog.show(Project(bench.root), "implementation")["source"] == "project"
    promotions.roll_back(bench.app, "skill/implementation")
    assert catalog.show(Project(bench.root), "implementation")["source"] == "package"


def test_regression_review_compares_with_the_promoted_baseline(make_bench):
    def script(tests, milliseconds):
        return {
            "measure.sh": f"printf 'Ran {tests} tests in 0s\\n\\nOK\\nmetric ms {milliseconds}\\n'"
        }

    def promote():
        bench.id = promotions.start_baseline(bench.app, bench.id)
        bench.app.work(until_idle=True)
        return bench.app.get(bench.id)

    bench = make_bench(script(3, 100))
    first = cook(bench, "regression-review", inputs={"command": "sh measure.sh"})
    assert (first["stopReason"], categories(first)) == ("blocked", {"baseline.missing"})
    promote()
    approve(bench)

    write_files(bench.root, script(4, 104))
    assert cook(bench, "regression-review")["stopReason"] == "accepted"
    write_files(bench.root, script(2, 110))
    worse = cook(bench, "regression-review")
    assert categories(worse) == {"test.regression", "performance.regression"}
    assert criteria(worse)["no-worse-metrics"] == "fail"
    assert promote().error.code == "regressed"
