"""Studio in Chromium with 10,000 runs and 10,000 events in one run, beside 100 of each,
and the review of a 500-file change beside that of a 5-file one.

    python benchmarks/studio.py [--quick | --review]

The server is `agentsam studio`, in a process of its own. A figure is the median of five rounds,
from a fresh page or a click until the last row that was asked for is drawn.
"""

import argparse
import contextlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

from agentsam import App, Run, current_step
from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins

WATCH_FOR_STALLS = """
window.stall = 0;
new PerformanceObserver((tasks) => {
  for (const task of tasks.getEntries()) stall = Math.max(stall, task.duration);
}).observe({ type: "longtask" });
"""
FILES = (5, 500)
FIRST_SCREEN = """async ([runId, size]) => {
  const frame = () => new Promise(requestAnimationFrame);
  const has = (found) => document.querySelector(found);
  const began = performance.now();
  location.hash = `#/runs/${runId}/review`;
  while (!(has(".sentence") && has(".tree") && has(".row.added")) || has(".loading")) await frame();
  await frame();
  const took = performance.now() - began;
  if (!has(".review").textContent.includes(`${size} files`)) throw new Error("Another change");
  return took;
}"""


async def talk(run: Run, lines: int) -> None:
    def say() -> None:
        for number in range(lines):
            current_step().emit("tool.started", f"line {number}")

    await run.step("say", say)


def fill(folder: str, size: int) -> str:
    app = App(project=folder)
    app.workflow(talk)
    oldest = app.start(talk, size)
    app.start_many(talk, [(0,)] * (size - 1))
    app.work(until_idle=True)
    app.close()
    return oldest


def one_round(page: Page, link: str, run_id: str) -> dict[str, float]:
    figures = {}

    def timed(name: str, act, selector: str) -> None:
        began = time.perf_counter()
        act()
        page.wait_for_function("found => document.querySelector(found)", arg=selector)
        figures[name] = (time.perf_counter() - began) * 1000

    def click(name: str):
        return lambda: page.get_by_text(name, exact=True).dispatch_event("click")

    address = link.partition("#")[0]
    search = page.get_by_label("Search the runs")
    timed("Home, from a fresh page", lambda: page.goto(link), ".run-row")
    timed("Search for the oldest run", lambda: search.fill(run_id), f".run-row[href$='{run_id}']")
    events = f"{address}#/runs/{run_id}/events"
    page.evaluate("location.hash = '#/queues'")
    began = time.perf_counter()
    page.goto(events)
    page.wait_for_function(
        "() => document.querySelector('.events')?.innerText.includes('run.completed')"
    )
    figures["A run, until its last event"] = (time.perf_counter() - began) * 1000
    timed("Its oldest events", click("Oldest"), "[data-seq='1']")
    timed("Its overview", click("Overview"), ".story li")
    figures["Longest stall of the page"] = page.evaluate("stall")
    return figures


@contextlib.contextmanager
def studio(folder: str) -> Iterator[tuple[Browser, str]]:
    """Yields a browser and the link that signs in."""
    command = [sys.executable, "-m", "agentsam", "studio", "--no-browser"]
    server = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    with server, sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            yield browser, re.search(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def measure(size: int) -> dict[str, float]:
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        run_id = fill(folder, size)
        with studio(folder) as (browser, link):
            for _ in range(5):
                page = browser.new_page(bypass_csp=True)  # for the conditions that it waits on
                page.add_init_script(WATCH_FOR_STALLS)
                for name, figure in one_round(page, link, run_id).items():
                    rounds[name].append(figure)
                page.close()
    return {name: statistics.median(figures) for name, figures in rounds.items()}


def changes(folder: str) -> dict[int, str]:
    """A run that awaits approval for each size. Each edits 10 of the 200 lines of its files."""
    for number in range(max(FILES)):
        file = Path(folder, f"part_{number // 25:02}", f"module_{number:03}.py")
        file.parent.mkdir(exist_ok=True)
        steps = (f"def step_{n}(value):\n    return value + {number * n}\n\n\n" for n in range(50))
        file.write_text("".join(steps))
    who = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init", "-q"], ["add", "."], [*who, "commit", "-qm", "Start"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    run_ids = {}
    with contextlib.closing(with_built_ins(App(project=folder))) as app:
        for size in FILES:
            request = TaskRequest(
                objective=f"Change {size} files",
                agent_command=f"ls */*.py | head -{size} | xargs sed -i '2~20s/+/-/'",
                gates=["grep -q 'value -' part_00/module_000.py"],
                runtime="local",
                approve=True,
            )
            run_ids[size] = LocalControl(app).start(request)
        app.work(until_idle=True)
    return run_ids


def measure_reviews() -> dict[int, float]:
    """From Home, so that loading Studio itself does not even out the two. The sizes take turns."""
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        run_ids = changes(folder)
        with studio(folder) as (browser, link):
            for size in FILES * 5:
                page = browser.new_page(bypass_csp=True)
                page.goto(link)
                page.wait_for_selector(".run-row")
                rounds[size].append(page.evaluate(FIRST_SCREEN, [run_ids[size], size]))
                page.close()
    return {size: statistics.median(figures) for size, figures in rounds.items()}


def compare(sizes: tuple[int, int], small: dict[str, float], large: dict[str, float]) -> None:
    print(f"{'ms':30}{sizes[0]:8}{sizes[1]:8}   ratio")
    for name, figure in small.items():
        ratio = f"{large[name] / figure:8.1f}" if figure else ""
        print(f"{name:30}{figure:8.0f}{large[name]:8.0f}{ratio}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--review", action="store_true", help="measure only the review")
    options = parser.parse_args()
    if not options.review:
        size = 1000 if options.quick else 10_000
        compare((100, size), measure(100), measure(size))
    reviews = measure_reviews()
    compare(FILES, *({"A review's first screen": reviews[size]} for size in FILES))


if __name__ == "__main__":
    main()
