"""Tasks asleep on their proof, on a person or on a forge, as `record` stores them."""

import contextlib
import os
from pathlib import Path

from agentsam import App
from agentsam.control.local import LocalControl
from agentsam.tasks import Task, check_change, start_task
from agentsam.testing import FakeClock
from tests.support import git, make_repository, write_files
from tests.support.github import GitHubRepository

STORES = Path(__file__).with_name("task_stores")
FORGE = "http://forge.example.invalid"
FORGE_FOLDER = Path(".git/forge")
PULLS = ("followed", "revising", "at_its_limit")
"""In the order of their numbers."""
REQUEST = "Please add a note"
FOR_A_PERSON = ("unproven", "no_gate", "expectation", "old_failure", "attempts", "follow_up")
GATE = "grep -q right value"
MEND = "echo right > value"
FILES = {
    "calc.py": "def half(a):\n    return a // 2\n",
    "test_calc.py": (
        "import unittest\n\nfrom calc import half\n\n\nclass Halves(unittest.TestCase):\n"
        "    def test_odd(self):\n        self.assertEqual(half(3), 1)\n"
    ),
    "value": "wrong\n",
    ".gitignore": "__pycache__/\n",
    "agentsam.toml": f'[forge]\nurl = "{FORGE}"\nkind = "github"\nmax_revisions = 1\n',
}
_OLD_FAILURE = (
    "import unittest\n\n\nclass Old(unittest.TestCase):\n"
    "    def test_old(self):\n        self.fail()\n\n"
    "    def test_value(self):\n        self.assertIn('right', open('value').read())\n"
)
_LIMITED = (
    f"if [ -e value.begun ]; then rm value.begun; {MEND}; else touch value.begun;"
    " printf 'You have hit your usage l%s. Try again in 10 minutes.' imit; exit 1; fi"
)


def forge_variables(site):
    """It is reached as a proxy, since the stored URL cannot know its port."""
    return site.variables | {"GH_HOST": FORGE, "http_proxy": site.url}


def fill(root):
    make_repository(root, FILES | {"old/test_old.py": _OLD_FAILURE})
    clock = FakeClock()
    with contextlib.closing(App(project=root, clock=clock)) as app:

        def start(run_id, agent=MEND, gates=(GATE,), task="Mend the value", **flags):
            flags |= {"agent_command": agent, "gates": list(gates), "runtime": "local"}
            start_task(app, task, run_id=run_id, **flags)
            app.work(until_idle=True)

        _follow_pull_requests(root, app, clock, start)
        start("accepted")
        start("unproven", gates=["true"], max_revisions=0)
        start("no_gate", gates=[])
        exact = f"{MEND}; sed -i 's,//,/,' calc.py; sed -i 's/, 1)/, 1.5)/' test_calc.py"
        start("expectation", exact, ["python3 -m unittest"], max_revisions=0)
        start("old_failure", gates=["python3 -m unittest discover -s old"], max_revisions=0)
        start("attempts", attempts=2, approve=True)
        start("follow_up", "touch note", ["test -e note"], from_run="accepted", approve=True)
        nodes = [{"id": side, "objective": f"Write {side}", "inputs": []} for side in "ab"]
        execution = {"strategy": "fanout", "nodes": nodes, "conflictPolicy": "request_review"}
        sides = (
            f'if grep -q "Write a" "$AGENTSAM_PROMPT_FILE"; then {MEND}; else echo b > value; fi'
        )
        start("conflict", sides, task=Task(objective="Mend it twice", execution=execution))
        told = f'if grep -q "Say right" "$AGENTSAM_PROMPT_FILE"; then {MEND}; else touch try; fi'
        start("revision_limit", told, max_revisions=0)
        start("usage_limit", _LIMITED)
        write_files(root, {"value": "right\n"})
        assert check_change(app, gates=[GATE], runtime="local").passed
        git(root, "checkout", "value")
        assert app.get("revision_limit").error.code == "revision_limit"
        for run_id in (*PULLS, *FOR_A_PERSON, "conflict", "usage_limit"):
            assert not app.get(run_id).terminal, app.get(run_id)


def _follow_pull_requests(root, app, clock, start):
    def after_a_poll():
        clock.advance("3m")
        app.work(until_idle=True)

    with contextlib.closing(GitHubRepository(FORGE_FOLDER)) as site:
        os.environ |= forge_variables(site)
        site.url = FORGE
        git(root, "remote", "add", "origin", site.remote)
        git(root, "push", "-q", "origin", "main")
        agent = f'{MEND}; if grep -q "{REQUEST}" "$AGENTSAM_PROMPT_FILE"; then echo >> note; fi'
        for run_id in PULLS:
            start(run_id, agent, pr=True, approve=run_id == "revising")
            if run_id == "revising":
                LocalControl(app).approve(run_id)
                app.work(until_idle=True)
        for number in (2, 3, 3):
            site.comment("reviewer", number, REQUEST)
            after_a_poll()
        site.save()
