"""A project with something on every page of Studio.

    python -m tests.studio.sample FOLDER

saves a picture of each page, light, dark and at phone width. The README's is the top of
`review-light.png`.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from agentsam.contracts.requests import TaskRequest
from agentsam.control import promotions
from agentsam.testing import ScriptedModel
from tests.studio.browser import Studio, chromium
from tests.support import write_files
from tests.support.tasks import gate, review, reviewed, shell, write

call = ScriptedModel.call
STATS = '''\
"""Summary statistics for the weekly report."""


def mean(values):
    return sum(values) / len(values)


def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
'''
TESTS = """\
from stats import median


def test_an_odd_count():
    assert median([3, 1, 2]) == 2


def test_an_even_count():
    assert median([4, 1, 3, 2]) == 2.5
"""
PRESET = "schema: agentsam.preset.v1\nid: ours\nversion: {}\ncookbook: dependency-audit\n"
FIXTURE = {
    "id": "undeclared",
    "preset": "ours",
    "expect": {"accepted": False},
    "files": {"pyproject.toml": '[project]\nname = "a"\n', "a.py": "import requests"},
}
FILES = {
    "stats.py": STATS,
    "tests/test_stats.py": TESTS,
    "index.html": "<h1>Weekly report</h1>",
    ".gitignore": "__pycache__/\n",
    "agentsam-catalog/presets/ours.yaml": PRESET.format(1),
    "agentsam-catalog/fixtures/undeclared.json": json.dumps(FIXTURE),
}
LOOKS = {"light": (1280, 860, "light"), "dark": (1280, 860, "dark"), "phone": (390, 800, "light")}


def _median(studio):
    """A lead with a co-worker, a failed attempt, a reviewer's finding and then a person."""
    model, last = studio.model, "    return ordered[middle]\n"
    average = "    return (ordered[middle - 1] + ordered[middle]) / 2\n"
    model.write(write("CHANGES.md", "- The median of an even count is right.\n"), when="Note it")
    model.write(
        call("read_file", path="stats.py"),
        call("spawn", name="changelog", task="Note it in CHANGES.md."),
        call("edit_file", path="stats.py", old=last, new=average),
        call("join"),
        "The median now averages the two middle values.",
        scope="work/r0",
        when="Fix the median",
        cost=0.004,
    )
    odd = f"    if len(ordered) % 2:\n    {last}{average}"
    edit = call("edit_file", path="stats.py", old=average, new=odd)
    said = "An even count now averages its two middle values, and an odd one is as it was."
    model.write(edit, said, scope="work/r1", cost=0.004)
    finding = {
        "severity": "warning",
        "category": "edge-case",
        "message": "An empty list raises IndexError here, where mean raises ZeroDivisionError.",
        "path": "stats.py",
        "line": 13,
    }
    model.write(review("pass_with_notes", finding, scores={"clear": 1}), scope="review")
    criteria = [
        gate("tests", description="The tests pass"),
        reviewed("style", description="A reviewer finds it clear", required=False, weight=1),
    ]
    task = {
        "objective": "Fix the median of an even number of values",
        "acceptance": {"criteria": criteria},
        "rubrics": {
            "style": {"criteria": [{"id": "clear", "description": "It is easy to follow"}]}
        },
    }
    return studio.start(task=task, approve=True)


def _rivals(studio):
    for name, rounding in [("floor", "//"), ("exact", "* 1.0 /")]:
        changed = STATS.replace("sum(values) /", f"sum(values) {rounding}")
        studio.model.write(write("stats.py", changed), scope=name)
    nodes = [
        {"id": name, "objective": f"Make it {name}", "inputs": []} for name in ("floor", "exact")
    ]
    graph = {"strategy": "map_reduce", "nodes": nodes, "conflictPolicy": "request_review"}
    return studio.start(task={"objective": "Settle how the mean is rounded", "execution": graph})


def _polish(studio):
    page = "<body style='background:#eef;font-family:sans-serif'><h1>Weekly report</h1>"
    studio.model.write(write("index.html", page), scope="polish/")
    inputs = {"page": "index.html", "sizes": "600x400"}
    return studio.start("Give the report some colour", cookbook="ui-polish", inputs=inputs)


def _sweeping(studio):
    """Many files and a changed expectation, with no revision left."""
    edits = [
        write("stats.py", STATS.replace("len(ordered) // 2", "(len(ordered) - 1) // 2")),
        write("tests/test_stats.py", TESTS.replace("== 2.5", "== 2")),
        shell("mkdir -p docs/weeks; for n in $(seq 12); do echo Week $n >docs/weeks/$n.md; done"),
        shell("mv index.html report.html"),
    ]
    studio.model.write(edits, "The lower of the two middle values is taken.", when="low median")
    return studio.start("Report the low median", gates=["tests"], max_revisions=0)


def _populate(studio):
    """Returns, for each page, its address and words that it shows once it has loaded."""
    app = studio.app
    candidate = studio.root.with_name("candidate.yaml")
    write_files(candidate.parent, {candidate.name: PRESET.format(2)})
    promotion = promotions.start(app, candidate, TaskRequest())
    dead, asleep = app.start("fail"), app.start("nap", 86_400)
    question = app.start("ask")
    app.schedule("new-year", "0 3 1 1 *", "hello")
    studio.model.write(write("README.md", "Sums up the week.\n"), when="Say what the report")
    done = studio.start("Say what the report is for", gates=["test -s README.md"])
    rivals, polish, median = _rivals(studio), _polish(studio), _median(studio)
    sweeping = _sweeping(studio)
    for run_id in (promotion, question, rivals, polish, median, sweeping):
        studio.asked(run_id)
    for run_id, status in [(dead, "failed"), (asleep, "sleeping"), (done, "completed")]:
        studio.until(run_id, status)
    return {
        "home": ("", "Say what the report is for"),
        "run": (f"runs/{median}", "held no process and spent no tokens"),
        "review": (f"runs/{median}/review", "if len(ordered) % 2:"),
        "large": (f"runs/{sweeping}/review", "May the following stand?"),
        "retrieved": (f"runs/{median}/knowledge", "Changed files that it had offered"),
        "events": (f"runs/{median}/events", "approval.required"),
        "receipt": (f"runs/{done}/receipt", "events, SHA-256"),
        "stopped": (f"runs/{dead}", "Not today."),
        "asleep": (f"runs/{asleep}", "Wakes"),
        "conflict": (f"runs/{rivals}/review", "sum(values) // len(values)"),
        "screenshots": (f"runs/{polish}/review", "after the change"),
        "knowledge": ("knowledge?q=median", "best first"),
        "queues": ("queues", "new-year"),
        "promotions": ("promotions", "version: 2"),
        "missing": ("runs/none", "There is no run"),
    }


def tour(studio, pages, look):
    """Yields the name of each page while it is on screen."""
    width, height, scheme = LOOKS[look]
    studio.page.set_viewport_size({"width": width, "height": height})
    studio.page.emulate_media(color_scheme=scheme)
    for name, (place, words) in pages.items():
        studio.open(place)
        expect(studio.page.get_by_role("main")).to_contain_text(words)
        expect(studio.page.locator(".loading")).to_have_count(0)
        yield name
    studio.open("")
    studio.press("New task")
    studio.page.get_by_label("Cookbook").select_option("cookbook/ui-polish")
    yield "start"
    studio.press("Close")


@contextlib.contextmanager
def populated(browser, folder, tests):
    """Yields Studio and its pages. `tests` is the command that runs the project's tests."""
    settings = f"[commands]\ntests = {json.dumps(tests)}\n"
    with contextlib.closing(Studio(browser, Path(folder, "reports"), FILES, settings)) as studio:
        yield studio, _populate(studio)


def main(folder):
    with (
        tempfile.TemporaryDirectory() as scratch,
        chromium() as browser,
        populated(browser, scratch, "python -m pytest -q") as (studio, pages),
    ):
        for look in LOOKS:
            for name in tour(studio, pages, look):
                studio.page.screenshot(path=f"{folder}/{name}-{look}.png", full_page=True)


if __name__ == "__main__":
    main(sys.argv[1])
