"""Lists and live activity."""

import contextlib
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import AGENTSAM, make_repository

pytestmark = pytest.mark.slow


def test_a_restarted_server_loses_and_repeats_no_event(studio):
    run_id = studio.until(studio.app.start("talk", 30, 30), "waiting_external")
    studio.open(f"runs/{run_id}/events")
    rows = studio.page.locator("[data-seq]")
    expect(rows).to_have_count(len(studio.app.events(run_id)))
    with studio.server_away():
        expect(studio.page.get_by_role("banner")).to_contain_text("Reconnecting")
        studio.app.signal(run_id, "go")
    expect(rows.first).to_contain_text("run.completed")
    shown = rows.evaluate_all("rows => rows.map(row => Number(row.dataset.seq))")
    assert shown[::-1] == [event.seq for event in studio.app.events(run_id)]
    expect(studio.page.get_by_role("banner")).to_contain_text("Live")


def test_each_co_workers_panel_shows_only_its_own_run(studio):
    call = studio.model.call
    for name in ("first", "second"):
        studio.model.write(call("wait", event=name), f"Said by {name}.", when=f"Be {name}.")
    spawns = [call("spawn", name=name, task=f"Be {name}.") for name in ("first", "second")]
    studio.model.write(spawns, call("join"), when="Lead them")
    run_id = studio.start("Lead them", gates=["true"])
    studio.open(f"runs/{run_id}")
    panels = studio.page.locator("[data-run-id]")
    expect(panels.filter(has_text="Began to wait for")).to_have_count(2)
    ids = {run.name.rpartition("/")[2]: run.id for run in studio.app.tree(run_id)[1:]}

    studio.app.signal(ids["second"], "second")
    speaking = panels.filter(has_text="Said by second.")
    expect(speaking).to_have_attribute("data-run-id", ids["second"])
    expect(studio.page.locator(f"[data-run-id='{ids['first']}'] header")).to_contain_text("Waiting")


def test_runs_are_paged_filtered_and_searched(studio):
    page, rows = studio.page, studio.page.locator(".run-row")
    ids = studio.app.start_many("hello", [()] * 30)
    asleep = studio.until(studio.app.start("nap", 3600), "sleeping")
    expect(rows.first).to_contain_text("Sleeping")

    def listed():
        return rows.evaluate_all("rows => rows.map(row => row.hash.split('/').pop())")

    newer = listed()
    studio.press("Older")
    expect(rows).to_have_count(6)
    assert sorted(newer + listed()) == sorted([*ids, asleep])
    page.get_by_role("navigation", name="Status").get_by_text("Waiting").click()
    expect(rows).to_have_count(1)
    assert listed() == [asleep]
    page.get_by_label("Search the runs").fill("100% 'nothing")
    expect(studio.card("Runs")).to_contain_text("No run matches.")


def test_a_failed_load_is_said_and_can_be_tried_again(studio):
    failure = {"error": {"code": "internal", "message": "The disk is full."}}
    studio.page.route(
        "**/v1/knowledge/status", lambda r: r.fulfill(status=500, json=failure), times=1
    )
    studio.open("knowledge")
    expect(studio.page.get_by_role("alert")).to_contain_text("The disk is full.")
    studio.press("Try again")
    expect(studio.page.get_by_role("main")).to_contain_text("Files indexed")


def test_the_command_prints_a_link_that_signs_in(browser, tmp_path):
    root = make_repository(tmp_path / "garden", {})
    command = [*AGENTSAM, "studio", "--no-browser"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = re.search(r"http://\S+", process.stdout.readline())[0]
            with contextlib.closing(browser.new_page()) as page:
                asked = []
                page.on("request", lambda request: asked.append(request.url))
                page.goto(link)
                expect(page.get_by_role("heading", level=1)).to_have_text("garden")
        finally:
            process.terminate()
    assert all(url.startswith(link.partition("#")[0]) for url in asked)
    assert process.returncode == 0
