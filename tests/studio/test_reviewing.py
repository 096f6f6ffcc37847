"""Reading a change: the proof, a large diff, comments, attempts, checks and pull requests."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from agentsam.contracts.checking import CheckRequest
from agentsam.control.checking.running import check
from tests.studio.browser import Studio
from tests.support import git, write_files
from tests.support.github import GitHubRepository
from tests.support.tasks import CALCULATOR, FIXED, IS_FIXED, PYTEST, TESTS, shell, write

pytestmark = pytest.mark.slow
LONG = "".join(f"value_{number} = {number}\n" for number in range(1, 101))


def test_a_large_change_is_moved_through_and_a_changed_expectation_comes_first(studio):
    page = studio.page
    write_files(studio.root, {"long.py": LONG, "old_name.txt": LONG.upper()})
    edits = [
        write("calc.py", FIXED),
        write("long.py", LONG.replace("= 50\n", "= 5000\n")),
        write("tests/test_calc.py", TESTS.replace("add(2, 0) == 2", "add(2, 0) > 0")),
        shell("mv old_name.txt new_name.txt; mkdir a; for n in $(seq 60); do echo $n >a/$n; done"),
    ]
    studio.model.write(edits, "The sum is right.")
    run_id = studio.start("Make add add", gates=[IS_FIXED, PYTEST], max_revisions=0)
    studio.asked(run_id)
    studio.open(f"runs/{run_id}/review")
    proof, files = studio.card("The proof"), page.locator(".file")
    for words in ("The agent says: The sum is right.", "You are asked", "add(2, 0) > 0"):
        expect(proof).to_contain_text(words)
    expect(files).to_have_count(8)
    expect(files.first).to_have_attribute("data-path", "tests/test_calc.py")
    files.first.get_by_label("Viewed").check()
    expect(files.first.locator("[data-line='9'] + .finding")).to_contain_text("was changed to")

    for key in "jjv":
        page.keyboard.press(key)
    expect(studio.card("The change")).to_contain_text("64 files, 2 viewed")
    page.reload()
    expect(files.nth(1).locator(".row")).to_have_count(1)
    expect(files.nth(2).locator(".row")).to_have_count(0)
    page.get_by_role("navigation", name="Files").get_by_text("new_name.txt").click()
    expect(studio.file("new_name.txt")).to_contain_text("old_name.txt → new_name.txt")

    page.get_by_label("Filter the files").fill("LONG")
    expect(files).to_have_count(2)  # what is asked about is never filtered out
    long = studio.file("long.py")
    expect(long.locator(".word")).to_have_text(["50", "5000"])
    expect(long.locator(".row")).to_have_count(8)
    long.get_by_role("button", name="↑ 20 more").click()
    expect(long.locator(".row").first).to_contain_text("value_27 =")
    studio.press("Split")
    expect(long.locator(".pair", has_text="5000").locator(".text")).to_have_text(
        ["value_50 = 50", "value_50 = 5000"]
    )
    assert studio.violations() == []


def test_a_fault_that_went_unnoticed_stands_at_its_line_and_a_key_leads_there(studio):
    page = studio.page
    write_files(studio.root, {"calc.py": FIXED.replace("+", "-") + LONG})
    studio.model.write(write("calc.py", FIXED + LONG + "def twice(a):\n    return a * 2\n"))
    run_id = studio.until(studio.start("Make add add", gates=[PYTEST]), "completed")
    survivors = studio.control.receipt(run_id)["work"]["proof"]["mutants"]["survivors"]
    studio.open(f"runs/{run_id}/review")
    remark = studio.file("calc.py").locator(f"[data-line='{survivors[0]['line']}'] + .finding")
    expect(remark).to_contain_text("The witnesses still pass when")
    studio.file("calc.py").get_by_role("button", name="Show").click()
    expect(remark).not_to_be_in_viewport()
    page.keyboard.press("n")
    expect(remark).to_be_in_viewport()


def test_comments_survive_a_reload_reach_the_agent_and_stand_on_the_next_revision(studio):
    page = studio.page
    studio.model.write(write("calc.py", FIXED), scope="r0")
    studio.model.write(write("calc.py", FIXED.replace("+ b", "+ b + 0")), scope="r1")
    run_id = studio.start("Make add add", gates=[IS_FIXED], approve=True)
    studio.open(f"runs/{run_id}/review")
    expect(page.get_by_role("button", name="Looks good")).to_have_class("primary")
    for line, words in [("removed line 2", "Who used this?"), ("line 2", "Add a zero.")]:
        studio.press(f"Comment on {line}")
        expect(page.get_by_label(f"Your comment on {line}")).to_be_focused()
        page.keyboard.type(words)
    page.reload()
    expect(page.locator(".row.removed + .comment textarea")).to_have_value("Who used this?")
    studio.press("Needs changes")

    expect(page.locator(".row.added")).to_contain_text("a + b + 0")
    (prompt,) = [r["user"] for r in studio.model.requests() if "r1" in r["step"] and not r["turns"]]
    assert "At calc.py:2 (a removed line):\n> return a - b\nWho used this?" in prompt
    assert "At calc.py:2:\n> return a + b\nAdd a zero." in prompt
    expect(page.locator(".row.added + .comment")).to_contain_text("The line was return a + b")
    studio.press("What changed since the comments")
    expect(page.locator(".row.removed + .comment")).to_contain_text("Add a zero.")
    expect(page.locator(".comment textarea")).to_have_count(0)


def test_attempts_are_compared_and_another_is_taken(studio):
    studio.model.write(shell(f"printf '{FIXED}' >calc.py; date +%N >stamp"))
    run_id = studio.until(studio.start("Make add add", gates=[IS_FIXED], attempts=2), "completed")
    other = studio.control.receipt(run_id)["attempts"]["all"][1]
    studio.open(f"runs/{run_id}/review")
    expect(studio.card("Attempts")).to_contain_text("Attempt 1 was chosen")
    expect(studio.page.locator(".file")).to_have_count(2)
    studio.page.get_by_label("Compared with").select_option(label="Attempt 2")
    expect(studio.file("stamp").locator(".row.removed")).to_have_count(1)
    expect(studio.file("calc.py")).to_have_count(0)
    studio.page.get_by_role("link", name="Review or take attempt 2").click()
    expect(studio.page.get_by_role("main")).to_contain_text(f"run apply {other['runId']}")


def test_a_check_reads_like_any_review(studio):
    write_files(studio.root, {"calc.py": FIXED})
    with ThreadPoolExecutor() as beside:  # Playwright's event loop has this thread
        result = beside.submit(check, studio.app, CheckRequest(gates=[IS_FIXED])).result()
    studio.open(f"runs/{result.run_id}/review")
    expect(studio.card("The proof")).to_contain_text(result.sentence.replace("`", ""))
    expect(studio.page.locator(".row.added .text")).to_have_text("    return a + b")
    expect(studio.page.locator(".heading .badge")).to_have_text("Passed")
    expect(studio.page.get_by_role("main")).not_to_contain_text("run apply")


def test_a_pull_request_is_opened_and_shown(browser, tmp_path, monkeypatch):
    with contextlib.closing(GitHubRepository(tmp_path / "github")) as site:
        for name, value in site.variables.items():
            monkeypatch.setenv(name, value)
        made = Studio(browser, tmp_path / "project", CALCULATOR, f"[forge]\n{site.settings}")
        with contextlib.closing(made) as studio:
            git(studio.root, "remote", "add", "origin", site.remote)
            git(studio.root, "push", "-q", site.reviewers_remote, "main")
            studio.model.write(write("calc.py", FIXED))
            studio.open(f"runs/{studio.start('Make add add', gates=[IS_FIXED])}")
            studio.press("Open a pull request")
            link = studio.card("Pull request").get_by_role("link")
            expect(link).to_be_visible()
            (pull,) = site.pulls()
            expect(link).to_have_attribute("href", pull["html_url"])
            studio.tab("Review")
            expect(studio.page.locator(".row.added .text")).to_have_text("    return a + b")
