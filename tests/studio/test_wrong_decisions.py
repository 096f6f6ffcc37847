"""A click decides what it was aimed at, and what Studio then says is true."""

import pytest
from playwright.sync_api import expect

from agentsam.contracts.requests import TaskRequest
from agentsam.control import feedback, promotions
from tests.studio import sample
from tests.support import git, write_files
from tests.support.tasks import FIXED, IS_FIXED, write

pytestmark = pytest.mark.slow


def reviewing(studio, **request):
    studio.model.write(write("calc.py", FIXED), scope="r0")
    run_id = studio.start("Make add add", gates=[IS_FIXED], approve=True, **request)
    studio.open(f"runs/{run_id}/review")
    expect(studio.page.get_by_role("button", name="Looks good")).to_have_class("primary")
    return run_id


def test_a_second_click_does_not_decide_the_item_that_moved_up(studio):
    page, app = studio.page, studio.app
    ids = [studio.until(app.start("ship"), "awaiting_approval") for _ in range(2)]
    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_have_count(2)
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    # A slow pair: the second click comes as soon as the list has moved.
    page.evaluate("""() => new MutationObserver((_, observer) => {
        const left = document.querySelectorAll(".ask button.primary");
        if (left.length > 1) return;
        observer.disconnect();
        left[0].dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true }));
    }).observe(document.body, { childList: true, subtree: true })""")
    approve.first.click()
    expect(approve).to_have_count(1)
    approve.hover()
    expect(approve).to_be_enabled()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Reject").click()
    assert [app.get(studio.until(ids[1], "failed")).error.code] == ["approval_denied"]
    assert [url.rpartition("/")[2] for url in sent] == ["approve", "reject"]


def test_a_review_that_was_decided_elsewhere_says_so_and_records_nothing(studio):
    run_id = reviewing(studio)
    studio.control.approve(run_id, by="ada")
    expect(studio.card("Your decision")).to_contain_text("has been decided. Approved by ada.")
    for name in ("Looks good", "Needs changes", "Something is wrong"):
        expect(studio.page.get_by_role("button", name=name)).to_be_disabled()
    studio.press("Give feedback for the ledger")
    studio.card("Your feedback").get_by_role("button", name="Looks good").click()
    expect(studio.page.locator(".announcement")).to_have_text("Recorded in the ledger.")


def test_at_the_last_revision_another_can_be_granted_or_the_run_ended(studio):
    page = studio.page
    first = reviewing(studio, max_revisions=0)
    studio.model.write(write("calc.py", FIXED + "# Adds.\n"), scope="r1", when="Explain it")
    page.get_by_label("Note").fill("Explain it")
    studio.press("Needs changes")
    assert studio.app.get(first).status == "awaiting_approval"
    studio.press("Grant another revision")
    expect(studio.file("calc.py")).to_contain_text("# Adds.")
    second = studio.app.get(first).retried_as
    assert second in page.url

    expect(page.get_by_role("button", name="Looks good")).to_have_class("primary")
    page.get_by_label("Note").fill("Still no")
    studio.press("Needs changes")
    studio.press("End the run")
    expect(page.get_by_role("main")).to_contain_text("Not accepted after 1 revision: Still no")
    studio.model.write(write("calc.py", FIXED + "# Sums.\n"), scope="r2", when="Say sums")
    page.get_by_label("What to do").fill("Say sums")
    studio.press("Grant more revisions")
    expect(studio.card("Waiting for you")).to_be_visible()
    assert "# Sums." in studio.control.diff(studio.app.get(second).retried_as)["patch"]


def test_a_refused_decision_leaves_no_attachment_in_the_ledger(studio):
    reviewing(studio)
    sketch = {"name": "sketch.txt", "mimeType": "text/plain", "buffer": b"Like this"}
    studio.page.locator("input[type=file]").set_input_files(sketch)
    refusal = {"error": {"code": "conflict", "message": "Not now."}}
    studio.page.route("**/approve", lambda r: r.fulfill(status=409, json=refusal), times=1)
    studio.press("Looks good")
    expect(studio.page.get_by_role("alert")).to_contain_text("Not now.")
    studio.press("Looks good")
    expect(studio.card("What people said")).to_contain_text("sketch.txt")
    assert len(feedback.entries(studio.app, kinds=["verdict"])) == 1


def test_a_conflict_that_stopped_a_run_is_decided_and_the_other_files_stay(studio):
    for name in ("left", "right"):
        files = [write("calc.py", f"{FIXED.rstrip()}  # {name}\n"), write(f"{name}.txt", name)]
        studio.model.write(files, scope=name)
    nodes = [{"id": name, "objective": name, "inputs": []} for name in ("left", "right")]
    task = {"objective": "Make add add", "execution": {"strategy": "map_reduce", "nodes": nodes}}
    stopped = studio.start(task=task, gates=[IS_FIXED])
    studio.open(f"runs/{stopped}/review")
    expect(studio.page.get_by_role("main")).to_contain_text("conflict in calc.py")
    studio.press("Decide it now")
    side = studio.page.locator(".side", has_text="# right")
    side.get_by_role("button", name="Keep this side").click()
    done = studio.until(studio.app.get(stopped).retried_as, "completed")
    branch = studio.control.receipt(done)["work"]["result"]["branch"]
    assert git(studio.root, "show", f"{branch}:left.txt") == "left"
    assert "# right" in git(studio.root, "show", f"{branch}:calc.py")


def test_a_promotion_that_cannot_be_installed_says_why(studio):
    catalog = {path: text for path, text in sample.FILES.items() if "catalog" in path}
    write_files(studio.root, catalog)
    write_files(studio.root.parent, {"candidate.yaml": sample.PRESET.format(2)})
    studio.asked(
        promotions.start(studio.app, studio.root.with_name("candidate.yaml"), TaskRequest())
    )
    write_files(studio.root, {"agentsam-catalog/presets/ours.yaml": sample.PRESET.format(7)})
    studio.open("promotions")
    studio.press("Approve")
    expect(studio.page.get_by_role("alert")).to_contain_text("has changed since it was evaluated")
    expect(studio.page.locator(".announcement")).to_be_empty()


def test_an_answer_of_spaces_is_refused(studio):
    run_id = studio.app.start("ask")
    studio.page.get_by_label("Answer").fill("   ")
    studio.press("Answer")
    expect(studio.page.get_by_role("alert")).to_have_text("The answer is empty.")
    assert studio.app.get(run_id).status == "awaiting_input"
