"""A real repository with the whole product in this process. Only the model and clock are fakes."""

import json
import shlex
import sys
from pathlib import Path

from agentsam import App
from agentsam.contracts.requests import TaskRequest
from agentsam.control.local import LocalControl
from agentsam.control.wiring import with_built_ins
from agentsam.testing import FakeClock, ScriptedModel
from tests.support import make_repository, write_files

PYTHON = shlex.quote(sys.executable)
# Without the plugins of our own environment, which would be most of each gate's time.
PYTEST = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {PYTHON} -m pytest -q -p no:cacheprovider"
BROKEN = "def add(a, b):\n    return a - b\n"
FIXED = "def add(a, b):\n    return a + b\n"
TESTS = """\
from calc import add


def test_add():
    assert add(2, 3) == 5


def test_zero():
    assert add(2, 0) == 2
"""
CALCULATOR = {"calc.py": BROKEN, "tests/test_calc.py": TESTS, ".gitignore": "__pycache__/\n"}
IS_FIXED = "grep -q 'a + b' calc.py"
"""A gate that costs no interpreter."""


def write(path, content):
    return ScriptedModel.call("write_file", path=path, content=content)


def shell(command):
    return ScriptedModel.call("run_command", command=command)


def review(verdict, *findings, **more):
    return json.dumps({"verdict": verdict, "findings": list(findings), **more})


def gate(name, **more):
    return {"id": name, "evaluator": {"type": "command", "commandRef": name}, **more}


def reviewed(name, **more):
    return {"id": name, "evaluator": {"type": "review", "rubricRef": name}, **more}


def rubric(*names):
    return {"criteria": [{"id": name, "description": f"It is {name}"} for name in names]}


class Sample:
    def __init__(self, folder, files=CALCULATOR, commit=True):
        self.folder = Path(folder)
        self.root = make_repository(self.folder / "project", files, commit)
        self.model = ScriptedModel(self.folder / "script")
        self.model_name = self.model.write("Done.")
        self.clock = FakeClock()
        self.app = None
        self.restart()

    def restart(self):
        """As if the process had ended: nothing but the store is carried over."""
        self.close()
        self.app = with_built_ins(App(project=self.root, clock=self.clock))
        self.control = LocalControl(self.app)

    def close(self):
        if self.app:
            self.app.close()

    def start(self, task=None, **request):
        if "agent_command" not in request:
            request.setdefault("model", self.model_name)
        if task is None:
            request.setdefault("objective", "Make add add")
        else:
            request["task"] = {"objective": "Make add add", **task}
        request.setdefault("runtime", "local")
        self.id = self.control.start(TaskRequest.model_validate(request))
        return self.id

    def work(self):
        """Work until nothing is due, and return the task's receipt."""
        self.app.work(until_idle=True)
        return self.control.receipt(self.id)["work"]

    def run(self, task=None, **request):
        self.start(task, **request)
        return self.work()

    def agent_that_writes(self, files):
        write_files(self.folder / "answer", files)
        return f"cp -r '{self.folder}/answer/.' ."

    def waits(self):
        return self.control.get(self.id)["waits"]

    def prompts(self, step=""):
        return [r["user"] for r in self.model.requests() if step in r["step"] and not r["turns"]]


def categories(receipt):
    return {f["category"] for feedback in receipt["feedback"] for f in feedback["findings"]}


def statuses(receipt):
    return {c["id"]: c["status"] for c in receipt["criteria"] if c["node"] is None}
