import json

import pytest

from agentsam import AgentsamError
from agentsam.contracts.requests import TaskRequest
from agentsam.control import catalog, feedback, promotions
from agentsam.system.project import Project
from tests.catalog.sample import cook, criteria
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
def sample(make_sample):
    fixture = {"id": "undeclared", "preset": "ours", "expect": {"accepted": False}}
    fixture["files"] = {"pyproject.toml": MANIFEST, "a.py": "import requests"}
    files = {"pyproject.toml": MANIFEST, "a.py": "import bpy", PRESET: preset(1)}
    return make_sample(files | {"agentsam-catalog/fixtures/undeclared.json": json.dumps(fixture)})


def propose(sample, text):
    write_files(sample.folder, {"candidate.yaml": text})
    sample.id = promotions.start(sample.app, sample.folder / "candidate.yaml", LOCAL)
    sample.app.work(until_idle=True)
    return sample.app.get(sample.id)


def approve(sample):
    sample.control.approve(sample.id, by="ada")
    sample.app.work(until_idle=True)
    return sample.app.get(sample.id)


@pytest.mark.slow
def test_a_false_alarm_leads_to_a_promotion_with_a_receipt_and_a_rollback(sample):
    assert cook(sample, preset="ours")["stopReason"] == "blocked"
    alarm = sample.id
    feedback.record(sample.app, alarm, verdict="pass", note="The host provides bpy")

    propose(sample, preset(2, "bpy"))
    (pending,) = feedback.pending_promotions(sample.app)
    assert (pending["improved"], len(pending["cases"])) == ([f"run {alarm}"], 2)
    assert (sample.root / PRESET).read_text() == preset(1)
    sample.restart()
    assert approve(sample).status == "completed"

    receipt = json.loads(sample.app.artifact(sample.id, "promotion.json"))
    in_force = catalog.show(Project(sample.root), "preset/ours")
    assert (receipt["approvedBy"], receipt["candidate"]["sha256"]) == ("ada", in_force["sha256"])
    assert cook(sample, preset="ours")["stopReason"] == "accepted"
    assert len(feedback.entries(sample.app, kinds=["ending"])) == 2

    agentsam("feedback", "rollback", "preset/ours", cwd=sample.root)
    assert git(sample.root, "status", "--porcelain") == ""
    with pytest.raises(AgentsamError, match="no promotion to undo"):
        promotions.roll_back(sample.app, "ours")
    with pytest.raises(AgentsamError, match="3 or higher"):
        propose(sample, preset(2, "bpy"))


@pytest.mark.parametrize("lets_through", ["requests", "bpy"])
@pytest.mark.slow
def test_a_candidate_that_regresses_cannot_be_promoted(sample, lets_through):
    cook(sample, preset="ours")  # a refusal that nobody disputes must stand, as a fixture must
    run = propose(sample, preset(2, lets_through))
    assert (run.status, run.error.code) == ("failed", "regressed")
    with pytest.raises(AgentsamError, match="no open approval"):
        sample.control.approve(sample.id)
    retried = sample.control.retry(sample.id)
    sample.app.work(until_idle=True)
    assert sample.app.get(retried).status == "failed"
    assert (sample.root / PRESET).read_text() == preset(1)
    assert len(json.loads(sample.app.artifact(sample.id, "evaluation.json"))["regressed"]) == 1


@pytest.mark.slow
def test_a_candidate_that_breaks_has_not_refused_anything(sample):
    broken = preset(2).replace('"assume_declared": []', '"boundaries": ["no arrow"]')
    assert propose(sample, broken).error.code == "regressed"


@pytest.mark.slow
def test_a_persons_edit_is_lost_neither_to_a_promotion_nor_to_a_rollback(sample):
    propose(sample, preset(2, "x"))
    write_files(sample.root, {PRESET: preset(1, "mine")})
    assert "has changed since" in approve(sample).error.message
    propose(sample, preset(2, "x"))
    approve(sample)
    write_files(sample.root, {PRESET: preset(2, "mine")})
    with pytest.raises(AgentsamError, match="would lose that"):
        promotions.roll_back(sample.app, "preset/ours")


@pytest.mark.slow
def test_a_rejected_candidate_changes_nothing_but_the_ledger(sample):
    propose(sample, preset(2, "x"))
    sample.control.reject(sample.id, note="Not needed")
    sample.app.work(until_idle=True)
    (entry,) = feedback.entries(sample.app)
    assert (entry["kind"], entry["entry"], entry["note"]) == (
        "decision",
        "preset/ours",
        "Not needed",
    )
    assert git(sample.root, "status", "--porcelain") == ""


def test_a_candidate_that_nothing_evaluates_is_refused(sample):
    with pytest.raises(AgentsamError, match="cannot be evaluated"):
        propose(sample, preset(1).replace("ours", "unused"))


@pytest.mark.slow
def test_a_skills_new_guide_is_tried_on_an_earlier_failure_and_delivers_nothing(make_sample):
    sample = make_sample()
    cook(sample, "implementation", "Fix add", agent=True, gates=[IS_FIXED], max_revisions=0)
    manifest, guide = catalog.new(
        Project(sample.root), "skill", "implementation", True, sample.folder
    )
    write_files(sample.folder, {guide: "Mind the operator."})
    sample.model.write(write("calc.py", FIXED), when="Mind the operator.")

    who = TaskRequest(model=sample.model_name, runtime="local")
    sample.id = promotions.start(sample.app, sample.folder / manifest, who)
    sample.app.work(until_idle=True)
    assert approve(sample).status == "completed"

    assert len(sample.app.result(sample.id)["improved"]) == 1
    assert git(sample.root, "branch", "--list", "agentsam/*") == ""
    assert catalog.show(Project(sample.root), "implementation")["source"] == "project"
    promotions.roll_back(sample.app, "skill/implementation")
    assert catalog.show(Project(sample.root), "implementation")["source"] == "package"


def test_regression_review_compares_with_the_promoted_baseline(make_sample):
    def script(tests, milliseconds):
        return {
            "measure.sh": f"printf 'Ran {tests} tests in 0s\\n\\nOK\\nmetric ms {milliseconds}\\n'"
        }

    def promote():
        sample.id = promotions.start_baseline(sample.app, sample.id)
        sample.app.work(until_idle=True)
        return sample.app.get(sample.id)

    sample = make_sample(script(3, 100))
    first = cook(sample, "regression-review", inputs={"command": "sh measure.sh"})
    assert (first["stopReason"], categories(first)) == ("blocked", {"baseline.missing"})
    promote()
    approve(sample)

    write_files(sample.root, script(4, 104))
    assert cook(sample, "regression-review")["stopReason"] == "accepted"
    write_files(sample.root, script(2, 110))
    worse = cook(sample, "regression-review")
    assert categories(worse) == {"test.regression", "performance.regression"}
    assert criteria(worse)["no-worse-metrics"] == "fail"
    assert promote().error.code == "regressed"
