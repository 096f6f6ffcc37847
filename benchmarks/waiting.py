"""A ten-minute wait: an agent that uses `wait`, beside agents that poll with the model.

    python benchmarks/waiting.py [--quick]

Each is the real built-in agent, with the same prompt and tools, on a real store. The model is
scripted and the clock is fake, so the counts repeat. The job is a status URL on loopback that
turns to "done" after ten minutes of that clock. A poller asks with `run_command`, reads the
answer, and sleeps in the same turn, which is the cheapest way for a model to poll. Tokens are
characters / 4, for all that each request sends and receives; a provider's cache would lower the
price of most of them, and not their number.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from agentsam import App, Run
from agentsam.agents.spec import choose_agent
from agentsam.agents.work import run_agent
from agentsam.contracts.documents import ContextRef
from agentsam.contracts.prompt import Prompt
from agentsam.runtimes.spec import make_spec
from agentsam.system.project import Project
from agentsam.testing import FakeClock, ScriptedModel
from agentsam.trees.snapshots import Snapshots

os.environ.pop("AGENTSAM_DATABASE_URL", None)
call = ScriptedModel.call
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).read().decode())"
CONTEXT_CHARACTERS = 16_000


def status_server(clock, seconds):
    done_at = clock.now_ms() + seconds * 1000

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state = "done" if clock.now_ms() >= done_at else "running"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"state": state}).encode())

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def turns(url, seconds, interval):
    if interval is None:
        return [call("wait", url=url, field="state", values=["done"])]
    check = call("run_command", command=shlex.join([sys.executable, "-S", "-c", FETCH, url]))
    return [[call("wait", seconds=interval), check]] * (seconds // interval)


def measure(folder, seconds, interval):
    root = folder / "repository"
    subprocess.run(["git", "init", "-q", root], check=True)
    clock, model, project = FakeClock(), ScriptedModel(folder / "script"), Project(root)
    server = status_server(clock, seconds)
    url = f"http://127.0.0.1:{server.server_port}/"
    spec = choose_agent(project, model=model.write(*turns(url, seconds, interval), "It is out."))
    site = make_spec(project, "benchmark", Snapshots(project, "benchmark").capture(), "local")
    context = [ContextRef(id="code", content="x" * CONTEXT_CHARACTERS)]
    prompt = Prompt(objective=f"Tell me when the release at {url} is out.", context=context)
    app = App(project=root, clock=clock)

    @app.workflow
    async def watch(run: Run) -> str:
        return (await run_agent(run, "agent", spec, prompt, site, site.start.tree)).text

    run_id, began = app.start(watch), clock.now_ms()
    app.work(until_idle=True)
    calls_before = calls_at_the_end = app.get(run_id).usage.model_calls
    while not app.get(run_id).terminal:
        if clock.now_ms() < began + seconds * 1000:
            calls_at_the_end = app.get(run_id).usage.model_calls
        clock.advance(1)
        app.work(until_idle=True)
    assert app.result(run_id) == "It is out."
    assert '"done"' in model.requests()[-1]["turns"][-1]["results"][-1], "it never saw the end"
    usage, checks = app.get(run_id).usage, app.receipt(run_id)["metrics"]["waiting"]["pollerChecks"]
    app.close()
    server.shutdown()
    return {
        "model calls": usage.model_calls,
        "while waiting": calls_at_the_end - calls_before,
        "tokens": usage.input_tokens + usage.output_tokens,
        "poller checks": checks,
        "noticed after s": (clock.now_ms() - began) // 1000 - seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="wait two minutes instead")
    seconds = 120 if parser.parse_args().quick else 600
    rows = {}
    for interval in (None, 60, 30, 10):
        with tempfile.TemporaryDirectory(prefix="waiting-benchmark-") as folder:
            name = f"polls every {interval} s" if interval else "wait"
            rows[name] = measure(Path(folder).resolve(), seconds, interval)
    ours = rows["wait"]
    print(f"A job of {seconds} s; a prompt with {CONTEXT_CHARACTERS:,} characters of context.")
    print(f"{'':18}" + "".join(f"{title:>17}" for title in (*ours, "calls ratio", "tokens ratio")))
    for name, row in rows.items():
        ratios = (f"{row[key] / ours[key]:16.1f}x" for key in ("model calls", "tokens"))
        print(f"{name:18}" + "".join(f"{value:17,}" for value in row.values()) + "".join(ratios))


if __name__ == "__main__":
    main()
