"""The controls that are not decisions."""

import contextlib
import json

import pytest
from playwright.sync_api import expect

from agentsam import App, Budget
from tests.support import git, write_files
from tests.support.tasks import FIXED, IS_FIXED, write

pytestmark = pytest.mark.slow


def test_a_cookbook_is_started_with_its_inputs(studio):
    page = studio.page
    write_files(
        studio.root,
        {"db/1.sql": "CREATE TABLE users (id INTEGER);", "db/2.sql": "DROP TABLE users;"},
    )
    studio.press("New task")
    page.get_by_label("Cookbook").select_option("cookbook/migration-review")
    page.get_by_label("migrations", exact=True).fill("db")
    page.get_by_label("Ask me before").uncheck()
    studio.press("Start")
    expect(page.locator(".heading .badge")).to_have_text("Blocked")
    studio.tab("Review")
    expect(page.get_by_role("main")).to_contain_text("db/2.sql:1")


def test_a_run_is_cancelled_and_retried_and_a_dead_letter_is_discarded(studio):
    run_id = studio.until(studio.app.start("nap", 3600), "sleeping")
    studio.open(f"runs/{run_id}")
    studio.press("Cancel run")
    studio.press("Retry")
    expect(studio.page.get_by_role("main")).to_contain_text("Retry of")
    assert studio.app.get(run_id).status == "cancelled"

    studio.app.start("fail")
    studio.open("queues")
    studio.press("Discard")
    expect(studio.card("Dead letters")).to_contain_text("No dead letters.")


def test_the_index_is_updated_and_a_note_is_added_and_removed(studio):
    page = studio.page
    studio.open("knowledge")
    studio.press("Update the index")
    expect(studio.card("Freshness")).to_contain_text("The index matches the working tree")
    write_files(studio.root, {"new.py": "x = 1\n"})
    expect(studio.card("Freshness")).to_contain_text("new.py")
    question = page.get_by_label("Question")
    for words in ("add", "zero"):
        question.fill(words)
        studio.press("Search")
        page.wait_for_url(f"**q={words}")
    page.go_back()
    expect(question).to_have_value("add")
    page.get_by_label("Note", exact=True).fill("Sums are exact")
    studio.press("Add")
    notes = studio.card("Notes and accepted runs").get_by_role("listitem")
    expect(notes).to_contain_text("Sums are exact")
    studio.press("Remove")
    expect(notes).to_have_count(0)


def test_a_cookbook_takes_a_duration(studio):
    cookbook = {
        "schema": "agentsam.cookbook.v1",
        "id": "pause",
        "name": "Pause",
        "description": "Waits.",
        "steps": [{"id": "rest", "skill": "await-release"}],
    }
    write_files(studio.root, {"agentsam-catalog/cookbooks/pause.json": json.dumps(cookbook)})
    studio.press("New task")
    studio.page.get_by_label("Cookbook").select_option("cookbook/pause")
    studio.page.get_by_label("address", exact=True).fill(f"{studio.server.url}/unreleased")
    studio.page.get_by_label("timeout", exact=True).fill("3d")
    studio.press("Start")
    expect(studio.card("Waiting for")).to_contain_text("Checked while a worker runs")
    (run,) = studio.control.runs()
    assert run["metadata"]["catalog"]["given"]["timeout"] == "3d"


def test_a_workflow_that_no_worker_has_says_how_to_load_it(studio):
    async def stranger(run):
        return 1

    with contextlib.closing(App(project=studio.root)) as elsewhere:
        elsewhere.workflow(stranger)
        studio.open(f"runs/{elsewhere.start(stranger)}")
    expect(studio.page.get_by_role("main")).to_contain_text("agentsam worker --app")


def test_a_limit_is_raised_and_the_result_is_rebased(studio):
    page, main = studio.page, studio.page.get_by_role("main")
    studio.model.write(write("calc.py", FIXED))
    task = {"objective": "Make add add", "execution": {"budget": {"maxToolCalls": 0}}}
    stopped = studio.until(studio.start(task=task, gates=[IS_FIXED]), "failed")
    studio.open(f"runs/{stopped}")
    page.get_by_label("Most tool calls").fill("5")
    studio.press("Go on with this limit")
    expect(main).to_contain_text("The work is on the branch")
    write_files(studio.root, {"later.txt": "Later\n"})
    git(studio.root, "add", "later.txt")
    git(studio.root, "commit", "-qm", "Later")
    studio.press("Rebase and prove again")
    expect(main).to_contain_text("Follows")
    rebased = studio.until(page.url.rpartition("/")[2], "completed")
    assert git(studio.root, "show", f"agentsam/{rebased}:later.txt") == "Later\n"


def test_a_limit_that_a_retry_cannot_raise_offers_no_form(studio):
    run_id = studio.app.start("family", 1, budget=Budget(max_child_runs=0))
    studio.until(run_id, "failed")
    studio.open(f"runs/{run_id}")
    expect(studio.page.get_by_role("main")).to_contain_text("Nothing here can take it further.")
    expect(studio.page.get_by_role("button", name="Go on with this limit")).to_have_count(0)
