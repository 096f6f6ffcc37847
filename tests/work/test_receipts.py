import sqlite3
from contextlib import closing

import jsonschema
import pytest

from agentsam import AgentsamError
from agentsam.cli.receipts import as_markdown, as_text
from agentsam.contracts.schemas import json_schema
from tests.support import git, require_program
from tests.support.tasks import FIXED, IS_FIXED, write


@pytest.fixture
def accepted(sample):
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[f"{IS_FIXED} && echo checked && test ! -e '{sample.folder}/rot'"])
    return sample


def failing(sample, **options):
    verdict = sample.control.verify(sample.id, **options)
    names = [check["name"] for check in verdict["checks"] if not check["ok"]]
    assert verdict["ok"] == (not names)
    return names


def damage(sample, statement):
    sample.close()
    with closing(sqlite3.connect(sample.root / ".git/agentsam/runs.db")) as store, store:
        assert store.execute(statement).rowcount
    sample.restart()


@pytest.mark.parametrize(
    ("statement", "check"),
    [
        ("UPDATE events SET label = 'all fine' WHERE type = 'evidence.recorded'", "journal"),
        ("DELETE FROM events WHERE type = 'feedback.recorded'", "journal"),
        ("UPDATE events SET data = '{' WHERE type = 'node.state'", "journal"),
        (
            "UPDATE blobs SET content = x'00' WHERE CAST(content AS TEXT) LIKE 'checked%'",
            "artifacts",
        ),
    ],
)
def test_verify_shows_damage_to_the_store(accepted, statement, check):
    sealed = accepted.work()
    assert failing(accepted) == []
    damage(accepted, statement)
    assert failing(accepted) == [check]
    if "'{'" not in statement:
        assert accepted.control.receipt(accepted.id)["work"] == sealed


@pytest.mark.slow
def test_verify_notices_a_moved_branch_and_a_gate_that_fails_now(accepted):
    assert failing(accepted, rerun=True) == []
    (accepted.folder / "rot").touch()
    assert failing(accepted) == []
    assert failing(accepted, rerun=True) == ["gate:gate"]
    git(accepted.root, "branch", "-f", f"agentsam/{accepted.id}", "main")
    assert failing(accepted) == ["branch"]


def test_a_receipt_is_a_draft_until_the_run_ends(sample):
    sample.start(agent_command="touch made", gates=["true"], approve=True)
    for _ in ("queued", "waiting"):
        receipt = sample.control.receipt(sample.id)["work"]
        assert (receipt["draft"], receipt["journal"], receipt["stopReason"]) == (True, None, None)
        jsonschema.validate(receipt, json_schema("receipt"))
        jsonschema.validate(sample.control.state(sample.id), json_schema("run-state"))
        sample.work()
    with pytest.raises(AgentsamError, match="has not ended"):
        sample.control.verify(sample.id)


def test_what_a_run_records_fits_the_published_schemas(accepted):
    receipt = accepted.work()
    jsonschema.validate(receipt, json_schema("receipt"))
    for name in ("evidence", "feedback"):
        assert receipt[name]
        for document in receipt[name]:
            jsonschema.validate(document, json_schema(name))
    progress = accepted.control.state(accepted.id)["progress"]
    assert progress == {"current": 5, "total": 5, "basis": "plan-points"}


def test_a_receipt_fits_a_screen_and_other_peoples_text_stays_text(sample):
    objective = "Fix <img src=x> [a](http://example.invalid) @everyone `x`\n# Heading"
    sample.run(
        objective=objective,
        agent_command="for n in $(seq 99); do touch '<b>'$n; done",
        gates=["test -f '<b>1'"],
    )
    receipt = sample.control.receipt(sample.id)
    assert len(as_text(receipt).splitlines()) <= 24
    markdown = as_markdown(receipt)
    for markup in ("<img", "<b>", "[a](", "@everyone", "`x`", "\n# Heading"):
        assert markup not in markdown
    assert receipt["work"]["journal"]["sha256"] in markdown


def test_a_receipt_names_what_was_let_out_of_the_sandbox(sample):
    require_program("bwrap")
    commands = {"fetch": {"run": "true", "network": True}, "push": {"run": "true", "host": True}}
    nodes = [{"id": name, "kind": "tool", "execution": {"command": name}} for name in commands]
    task = {"commands": commands, "execution": {"strategy": "sequence", "nodes": nodes}}
    receipt = sample.run(task, model=None, runtime="sandbox")
    assert receipt["isolation"] == {"gates": "bubblewrap, no network"}
    assert "Allowed to run outside the sandbox: push." in receipt["caveats"]
    assert "Allowed to use the network: fetch." in receipt["caveats"]
