"""A model's question, its request for leave and its co-worker, on each database."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.studio.browser import Studio
from tests.support import git
from tests.support.postgres import shared_server
from tests.support.tasks import CALCULATOR, FIXED, IS_FIXED, write

pytestmark = pytest.mark.slow


@pytest.fixture(params=["sqlite", "postgres"])
def studio(request, browser, tmp_path):
    url = shared_server().new_database() if request.param == "postgres" else None
    with contextlib.closing(Studio(browser, tmp_path / "project", CALCULATOR, url=url)) as studio:
        yield studio


def test_it_is_answered_allowed_reviewed_and_found_again(studio):
    page, call = studio.page, studio.model.call
    studio.model.write(write("NOTES.md", "It adds.\n"), "Noted.", when="Note it")
    studio.model.write(
        call("ask_user", question="Plus or times?"),
        call("request_approval", action="Rewrite calc.py"),
        call("spawn", name="scribe", task="Note it."),
        write("calc.py", FIXED),
        call("join"),
        "It adds now.",
        when="Make add add",
    )
    run_id = studio.start("Make add add", gates=[IS_FIXED], approve=True)
    expect(studio.card("Needs you")).to_contain_text("Plus or times?")
    page.get_by_label("Answer").fill("Plus, please")
    studio.press("Answer")
    expect(studio.card("Needs you")).to_contain_text("Rewrite calc.py")
    studio.press("Approve")
    studio.open(f"runs/{run_id}")
    expect(page.locator("[data-run-id]").last).to_contain_text("Noted.")
    studio.card("Waiting for you").get_by_role("link", name="Review").click()
    expect(page.locator(".file")).to_have_count(2)
    studio.press("Looks good")
    studio.until(run_id, "completed")
    assert git(studio.root, "show", f"agentsam/{run_id}:NOTES.md") == "It adds.\n"
    assert "The user answers: Plus, please" in str(studio.model.requests())

    studio.open("?q=ADD add")
    expect(page.locator(".run-row")).to_have_count(1)
    page.get_by_label("Search the runs").fill("objective")
    expect(studio.card("Runs")).to_contain_text("No run matches.")
