"""Studio in Chromium with 10,000 runs and 10,000 events in one run, beside 100 of each.

    python benchmarks/studio.py [--quick]

The server is `agentsam studio`, in a process of its own. A figure is the median of five rounds,
from a fresh page or a click until the last row that was asked for is drawn.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict

from playwright.sync_api import Page, sync_playwright

from agentsam import App, Run, current_step

WATCH_FOR_STALLS = """
window.stall = 0;
new PerformanceObserver((tasks) => {
  for (const task of tasks.getEntries()) stall = Math.max(stall, task.duration);
}).observe({ type: "longtask" });
"""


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


def measure(size: int) -> dict[str, float]:
    rounds = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        run_id = fill(folder, size)
        command = [sys.executable, "-m", "agentsam", "studio", "--no-browser"]
        server = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
        with server, sync_playwright() as playwright:
            try:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                link = re.search(r"http://\S+", server.stdout.readline())[0]
                for _ in range(5):
                    page = browser.new_page(bypass_csp=True)  # for the conditions that it waits on
                    page.add_init_script(WATCH_FOR_STALLS)
                    for name, figure in one_round(page, link, run_id).items():
                        rounds[name].append(figure)
                    page.close()
            finally:
                server.terminate()
    return {name: statistics.median(figures) for name, figures in rounds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    size = 1000 if parser.parse_args().quick else 10_000
    small, large = measure(100), measure(size)
    print(f"{'ms':30}{100:8}{size:8}   ratio")
    for name, figure in small.items():
        ratio = f"{large[name] / figure:8.1f}" if figure else ""
        print(f"{name:30}{figure:8.0f}{large[name]:8.0f}{ratio}")


if __name__ == "__main__":
    main()
