"""Everything that is stored has a way to be pruned."""

import os
import time

import pytest

from agentsam.control import feedback, queues
from agentsam.store import tokens
from agentsam.store.queueing import throttles, workers
from agentsam.store.queueing.claims import Claimant
from agentsam.system.project import Project
from agentsam.trees.objects import Objects
from agentsam.trees.snapshots import Snapshots
from tests.engine.driving import database, sql
from tests.support import agentsam_json, git, write_files
from tests.support.tasks import FIXED, IS_FIXED, write

_THE_STORES_OWN = {"sqlite_sequence", "imported_stores"}


def age(path):
    os.utime(path, (time.time() - 2 * 86_400,) * 2)


def test_pruning_empties_every_table_but_for_its_own_record(sample):
    def use(tx):
        throttles.report_call(tx, "model", healthy=False)
        throttles.take_slot(tx, "api", tx.now + 1000)
        workers.heartbeat(tx, Claimant("killed", 1000, ()))

    app = sample.app
    sample.model.write(write("calc.py", FIXED))
    sample.run(gates=[IS_FIXED])
    feedback.record(app, sample.id, verdict="pass", attachments={"a.png": b"picture"})
    app.publish("news")
    database(app).write(use)
    sample.clock.advance("2d")
    assert queues.prune_feedback(app, "1d") == 2
    assert queues.prune(app, "1d") == [sample.id]
    sample.clock.advance("2d")
    queues.prune(app, "1d")
    tables = {name for (name,) in sql(app, "SELECT name FROM sqlite_schema WHERE type = 'table'")}
    assert [name for name in tables - _THE_STORES_OWN if sql(app, f"SELECT 1 FROM {name}")] == []


def test_the_ledger_keeps_a_file_that_a_newer_entry_has_too(sample):
    sample.app.cancel(sample.start())
    files = {"shared.png": b"shared", "own.png": b"own"}
    feedback.record(sample.app, sample.id, verdict="fail", attachments=files)
    sample.clock.advance("2d")
    newer = feedback.record(sample.app, sample.id, verdict="fail", attachments={"b": b"shared"})
    assert queues.prune_feedback(sample.app, "1d") == 1
    assert feedback.entries(sample.app) == [newer]
    assert sql(sample.app, "SELECT content FROM ledger_files") == [(b"shared",)]


def test_a_task_that_never_ran_releases_its_snapshots(sample):
    for request in ({}, {"run_id": "nightly"}, {"run_id": "nightly"}, {"attempts": 2}):
        sample.app.cancel(sample.start(gates=[IS_FIXED], **request))
    store = sample.root / ".git/agentsam/snapshots.git"
    assert git(store, "for-each-ref")
    queues.prune(sample.app, 0)
    assert git(store, "for-each-ref") == git(sample.root, "for-each-ref", "refs/agentsam") == ""


def test_old_revoked_tokens_go_and_no_first_token_is_made_again(sample):
    store = database(sample.app)
    for name in "ab":
        store.write(tokens.add, name, name, ["read"])
        store.write(tokens.revoke, name)
        sample.clock.advance("2d")
    queues.prune(sample.app, "1d")
    assert [token["name"] for token in store.read(tokens.listed)] == ["b"]
    assert not store.write(tokens.add_first, "c", "c", ["read"])


def test_a_clone_goes_after_its_runs_and_so_do_old_replies(make_sample):
    sample, other = make_sample(), make_sample()
    state = sample.root / ".git/agentsam"
    sample.start(repository=str(other.root), gates=[IS_FIXED])
    (clone,) = state.glob("repositories/*/project")
    write_files(state, {"forge-replies/old": "", "forge-replies/new": ""})
    age(state / "forge-replies/old")
    age(clone)
    queues.prune(sample.app, 0)
    assert clone.exists()
    assert [file.name for file in state.glob("forge-replies/*")] == ["new"]
    sample.app.cancel(sample.id)
    assert queues.prune(sample.app, 0) == [sample.id]
    assert not clone.exists()


def test_the_snapshots_of_another_stores_task_stay_while_it_uses_them(sample):
    state, project = sample.root / ".git/agentsam", Project(sample.root)
    Snapshots(project, "theirs").capture()
    write_files(state, {"cargoes/theirs": "theirs", "delivered/abc": ""})
    age(state / "delivered/abc")
    queues.prune(sample.app, 0)
    assert Objects(project, "theirs").kept() and (state / "delivered/abc").exists()
    age(state / "cargoes/theirs")
    queues.prune(sample.app, 0)
    assert Objects(project, "theirs").kept() == []


@pytest.mark.slow
def test_the_command_leaves_the_ledger_alone_unless_it_is_told(sample):
    def run(*arguments):
        return agentsam_json(*arguments, cwd=sample.root)

    run_id = run("run", "start", "Mend", "--agent-command", "true", "--detach")["runId"]
    run("run", "cancel", run_id)
    run("feedback", "record", run_id, "needs-changes")
    prune = "queue", "prune", "--older-than", "0"
    assert run(*prune) == {"pruned": [run_id], "ledgerEntries": 0}
    assert run(*prune, "--feedback") == {"pruned": [], "ledgerEntries": 1}
