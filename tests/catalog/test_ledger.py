import pytest
from jsonschema import validate

from agentsam import AgentsamError
from agentsam.contracts.schemas import json_schema
from agentsam.control import feedback
from tests.catalog.sample import cook
from tests.support import agentsam, agentsam_json, write_files
from tests.support.tasks import FIXED, IS_FIXED, write

MANIFEST = {"pyproject.toml": '[project]\nname = "a"\n', "a.py": "import requests\n"}


def test_the_ledger_keeps_every_kind_of_entry_after_its_run_is_pruned(
    make_sample, new_database_url, monkeypatch
):
    monkeypatch.setenv("AGENTSAM_DATABASE_URL", new_database_url())
    sample = make_sample()
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED], approve=True)
    app, run_id = sample.app, sample.id
    with pytest.raises(AgentsamError, match="has not ended"):
        feedback.record(app, run_id, outcome="merged")
    sample.control.approve(run_id, by="ada", note="Fine")
    receipt = sample.work()

    said = feedback.record(
        app, run_id[5:13], verdict="Needs changes", note="Slow\0", attachments={"a.png": b"\x89\0"}
    )
    feedback.record(app, run_id, outcome="reverted")
    feedback.record(app, run_id, preference="not_this_style")

    validate(said["feedback"], json_schema("feedback"))
    assert sample.control.receipt(run_id)["work"] == receipt and sample.control.verify(run_id)["ok"]
    sample.clock.advance("2d")
    assert app.prune("1d") == [run_id]
    entries = feedback.entries(app, run_id)
    assert [(e["kind"], e["feedback"]["source"], e["feedback"]["verdict"]) for e in entries] == [
        ("preference", "outcome", "unknown"),
        ("outcome", "outcome", "fail"),
        ("verdict", "human", "revise"),
        ("ending", "machine", "pass"),
        ("decision", "human", "pass_with_notes"),
    ]
    assert entries[2] == said and entries[4]["feedback"]["author"] == "ada"
    assert feedback.attachment(app, said["attachments"][0]["sha256"][:8]) == b"\x89\0"
    assert feedback.entries(app, before=said["serial"], limit=1) == [entries[3]]


def test_a_preference_stays_in_its_project(make_sample, tmp_path, monkeypatch):
    from agentsam import App

    monkeypatch.setenv("AGENTSAM_DATABASE_URL", f"sqlite:///{tmp_path}/shared.db")
    sample = make_sample()
    feedback.record(sample.app, sample.start(), preference="keep-this")
    feedback.record(sample.app, sample.id, verdict="pass")
    other = App(project=tmp_path)
    assert [entry["kind"] for entry in feedback.entries(other)] == ["verdict"]
    assert len(feedback.entries(sample.app)) == 2
    other.close()


def test_recording_feedback_changes_no_compiled_prompt(make_sample):
    sample = make_sample()

    def prompts():
        done = len(sample.model.requests())
        cook(sample, "build-feature", "Add", agent=True, gates=[IS_FIXED], max_revisions=1)
        return [(r["system"], r["user"], r["tools"]) for r in sample.model.requests()[done:]]

    before = prompts()
    for said in ({"verdict": "fail"}, {"outcome": "incident"}, {"preference": "more-like-this"}):
        feedback.record(sample.app, sample.id, **said, note="Always use tabs in add")
    feedback.analyse(sample.app)
    assert len(before) == 3 and prompts() == before


@pytest.mark.slow
def test_the_analysis_counts_by_skill_cookbook_model_and_criterion(make_sample):
    sample = make_sample(MANIFEST)
    cook(sample, "dependency-audit")
    refused = sample.id
    sample.clock.advance("2d")
    write_files(sample.root, {"a.py": ""})
    cook(sample, "dependency-audit")
    feedback.record(sample.app, sample.id, verdict="fail", note="It missed one")
    disputed = sample.id
    sample.model.write(write("made", ""))
    sample.run(gates=["test -f made"])

    report = feedback.analyse(sample.app)
    counts = {
        group: {r["id"]: (r["passed"], r["failed"]) for r in rows}
        for group, rows in report["by"].items()
    }
    assert counts["skill"] == counts["cookbook"] == {"dependency-audit": (1, 2)}
    assert counts["model"] == {"a scripted model": (1, 0)}
    assert (counts["criterion"]["declared"], counts["criterion"]["boundaries"]) == ((1, 1), (2, 0))
    worst = report["by"]["criterion"][0]
    assert (worst["categories"], worst["failedRuns"]) == ({"dependency.undeclared": 1}, [refused])
    assert [(run["runId"], run["note"]) for run in report["disputed"]] == [
        (disputed, "It missed one")
    ]

    feedback.schedule_analysis(sample.app, "0 * * * *", "1d")
    sample.clock.advance("1h")
    sample.app.work(until_idle=True)
    scheduled = sample.app.result(sample.app.schedules()[0].last_run_id)
    assert scheduled["entries"] == report["entries"] - 1


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "exactly one"),
        ({"verdict": "pass", "outcome": "merged"}, "exactly one"),
        ({"verdict": "looks-god"}, "Did you mean 'looks-good'?"),
        ({"verdict": "pass", "note": "x" * 20_001}, "at most 20,000"),
    ],
)
def test_bad_feedback_is_refused(app, given, said):
    with pytest.raises(AgentsamError) as refusal:
        feedback.record(app, "any", **given)
    assert said in refusal.value.message


def test_the_command_records_and_lists(make_sample):
    sample = make_sample({"shot.png": b"picture"})
    arguments = "record", sample.start(), "something-is-wrong", "--attach", "shot.png"
    entry = agentsam_json("feedback", *arguments, "--note", "\x1b[2Jodd", cwd=sample.root)
    assert entry["attachments"][0]["mediaType"] == "image/png"
    listed = agentsam("feedback", "list", cwd=sample.root).stdout
    assert "\\x1b[2Jodd [shot.png" in listed
