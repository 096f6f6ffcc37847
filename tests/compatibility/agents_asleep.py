"""Tasks whose agents are asleep in each kind of wait, as `record` stores them.

It uses only the public names, so that it runs with any release.
"""

import os
import socket
import time
from pathlib import Path

from agentsam import AgentsamError, App
from agentsam.tasks import start_task
from agentsam.testing import FakeClock, ScriptedModel
from tests.support import make_repository

STORES = Path(__file__).with_name("agent_stores")
HOST = "ci.example.invalid"
call = ScriptedModel.call
# What each agent does after its edit, and before it says that it is done.
WAITS = {
    "seconds": [call("wait", seconds=600)],
    "until": [call("wait", until="2100-01-01T00:00:00Z", seconds=600)],
    "event": [call("wait", event="built")],
    "command": [call("wait", command="sleep 15; echo compiled")],
    "url": [call("wait", url=f"http://{HOST}/ready")],
    "field": [call("wait", url=f"http://{HOST}/job", field="state", values=["done"])],
    "question": [call("ask_user", question="Which colour?")],
    "permission": [call("request_approval", action="Drop the table")],
    "coworker": [call("spawn", name="helper", task="Help with the napping."), call("join")],
    "provider": [AgentsamError("rate_limited", "Later.", retry_after=600)],
}
MEND = call("write_file", path="value", content="right\n")
FILES = {"value": "wrong\n", "check.sh": "grep -q right value\n"}
FLAGS = {"gates": ["sh check.sh"], "runtime": "local"}


def fill(root):
    make_repository(root, FILES | {".gitignore": "script*\n"})
    model, app = ScriptedModel("script"), App(project=root, clock=FakeClock())
    with socket.socket() as proxy:  # it refuses every poll
        proxy.bind(("127.0.0.1", 0))
        os.environ["http_proxy"] = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        for kind, turns in WAITS.items():
            model.write(MEND, *turns, when=f"Mend, then {kind}.")
            start_task(app, f"Mend, then {kind}.", run_id=kind, model="scripted:script", **FLAGS)
        model.write(call("wait", seconds=600), when="Help with the napping.")
        mend = "echo right > value"
        start_task(app, "Mend", run_id="approval", approve=True, agent_command=mend, **FLAGS)
        meddle = f"{mend}; echo '# checked' >> check.sh"
        start_task(app, "Mend", run_id="protected", agent_command=meddle, **FLAGS)
        app.work(until_idle=True)
    assert all(app.get(run_id).waits for run_id in (*WAITS, "approval", "protected"))
    app.close()
    while not any(root.rglob("background/*/result")):
        time.sleep(0.5)
    time.sleep(1)
    Path("script.requests").unlink()
