"""Starting, watching and deciding, as a person does in the browser."""

import json

import pytest
from playwright.sync_api import expect

from agentsam.control import feedback, tokens
from agentsam.testing import ScriptedModel
from tests.support import eventually, git
from tests.support.tasks import FIXED, IS_FIXED, write

DOCUMENTED = FIXED.replace("    return", '    """The sum."""\n    return')


@pytest.mark.slow
def test_a_task_is_started_watched_sent_back_approved_and_has_a_receipt(studio):
    page, main = studio.page, studio.page.get_by_role("main")
    wait = ScriptedModel.call("wait", event="go")
    studio.model.write(wait, write("calc.py", FIXED), "It adds now.", scope="r0")
    studio.model.write(write("calc.py", DOCUMENTED), scope="r1", when="Give it a docstring")
    expect(main).to_contain_text("Nothing needs you.")

    studio.press("Start the first task")
    page.get_by_label("Objective", exact=True).fill("Make add add")
    page.get_by_label("Gates").fill(IS_FIXED)
    studio.press("Start")
    expect(studio.card("Waiting for")).to_contain_text("The event go")
    run_id = page.url.rpartition("/")[2]
    studio.press("Send the event")
    expect(page.locator(f"[data-run-id='{run_id}']")).to_contain_text("It adds now.")
    expect(page.locator("[data-run-id]")).to_have_count(1)  # indexing is no co-worker

    studio.card("Waiting for you").get_by_role("link", name="Review").click()
    expect(page.locator(".row.added .text")).to_have_text("    return a + b")
    expect(studio.card("Hard gates")).to_contain_text("2 of 3 pass")
    studio.press("Needs changes")
    expect(page.get_by_role("alert")).to_contain_text("Say in the note what should change.")
    page.get_by_label("Note").fill("Give it a docstring")
    studio.press("Needs changes")

    expect(studio.card("Your decision")).to_contain_text("1 revision left")
    page.get_by_label("Compared with").select_option(label="First version")
    expect(page.locator(".row.added .text")).to_have_text('    """The sum."""')
    studio.press("Looks good")
    expect(main).to_contain_text(f"agentsam run apply {run_id[5:13]}")
    studio.tab("Receipt")
    expect(studio.card("Decisions").get_by_role("listitem")).to_contain_text(
        ["Give it a docstring", "Approved by operator"]
    )
    expect(studio.card("Receipt")).to_contain_text(f"agentsam/{run_id}")
    assert git(studio.root, "show", f"agentsam/{run_id}:calc.py") == DOCUMENTED
    with page.expect_download() as saved:
        studio.press("Download JSON")
    assert json.loads(saved.value.path().read_text()) == studio.control.receipt(run_id)


@pytest.mark.slow
def test_a_decision_is_never_taken_for_a_tree_that_is_not_on_screen(studio):
    page = studio.page
    studio.model.write(write("calc.py", FIXED), scope="r0")
    studio.model.write(write("calc.py", DOCUMENTED), scope="r1")
    run_id = studio.start("Make add add", gates=[IS_FIXED], approve=True)
    studio.open(f"runs/{run_id}/review")
    expect(page.get_by_role("button", name="Looks good")).to_have_class("primary")
    expect(page.locator(".row.added")).to_have_count(1)

    def overtaken(route):
        """Someone else has the work revised while the click is on its way."""
        (first,) = studio.control.get(run_id)["waits"]
        studio.control.reject(run_id, note="Again")
        eventually(lambda: {w["id"] for w in studio.control.get(run_id)["waits"]} - {first["id"]})
        route.continue_()

    page.route("**/approve", overtaken, times=1)
    studio.press("Looks good")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.get_by_role("main")).to_contain_text("Revision 1 awaits a decision.")
    expect(page.get_by_role("button", name="Looks good")).to_be_disabled()
    assert studio.app.get(run_id).status == "awaiting_approval"

    studio.press("Show it")
    expect(page.locator(".row.added")).to_have_count(2)
    studio.press("Something is wrong")
    assert studio.app.get(studio.until(run_id, "failed")).error.code == "rejected"


@pytest.mark.slow
def test_a_preference_with_a_note_and_an_attachment_enters_the_ledger(studio):
    studio.model.write(write("calc.py", FIXED))
    run_id = studio.until(studio.start("Make add add", gates=[IS_FIXED]), "completed")
    studio.open(f"runs/{run_id}/review")
    studio.page.get_by_label("Note").fill("Too terse")
    sketch = {"name": "sketch.txt", "mimeType": "text/plain", "buffer": b"Like this"}
    studio.page.locator("input[type=file]").set_input_files(sketch)
    studio.press("Not this style")
    studio.card("What people said").get_by_text("sketch.txt").click()
    expect(studio.card("What people said")).to_contain_text("Like this")
    (entry,) = [each for each in feedback.entries(studio.app) if each["kind"] != "ending"]
    assert (entry["preference"], entry["note"]) == ("not-this-style", "Too terse")


@pytest.mark.slow
def test_what_needs_a_person_is_settled_from_home_with_the_keyboard(studio):
    page, app = studio.page, studio.app
    shipped, asked, dead = app.start("ship"), app.start("ask"), app.start("fail")
    expect(studio.card("Needs you").get_by_role("listitem")).to_have_count(3)

    def reach(name):
        for _ in range(30):
            page.keyboard.press("Tab")
            if (
                page.evaluate(
                    "document.activeElement.ariaLabel ?? document.activeElement.innerText"
                )
                == name
            ):
                return
        raise AssertionError(f"Tab does not reach {name}")

    reach("Approve")
    page.keyboard.press("Enter")
    expect(studio.card("Needs you").get_by_role("listitem")).to_have_count(2)
    reach("Answer")
    page.keyboard.type("teal\n")
    expect(studio.card("Needs you").get_by_role("listitem")).to_have_count(1)
    reach("Redrive")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_contain_text("Retry of")
    assert app.result(studio.until(asked, "completed")) == "teal"
    assert app.result(studio.until(shipped, "completed")) == "operator"
    assert app.get(dead).retried_as in page.url


def test_a_token_is_asked_for_and_its_scopes_are_respected(studio):
    page = studio.page
    studio.app.start("ship")
    assert "token" not in page.url
    studio.press("Sign out")
    page.get_by_label("Token").fill("wrong")
    studio.press("Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(tokens.create(studio.app, "viewer", ["read"])["token"])
    studio.press("Sign in")
    for name in ("Approve", "New task"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    studio.open("knowledge?q=add")
    expect(page.get_by_role("alert")).to_contain_text("not indexed yet")
    assert studio.server.get("/v1/knowledge/generations") == []
    tokens.revoke(studio.app, "viewer")
    studio.open("queues")
    expect(page.get_by_role("alert")).to_contain_text("the token was revoked")
