"""The gate must test the snapshot, and not the checkout that the environment points at."""

import subprocess
import sys

import pytest

from tests.support import require_program, write_files
from tests.support.tasks import BROKEN, FIXED


@pytest.fixture(params=["sandbox", "local"])
def runtime(request):
    if request.param == "sandbox":
        require_program("bwrap")
    return request.param


def check_both_ways(sample, runtime, file, broken, fixed, gate):
    """The user's own copy is made the opposite of the snapshot each time."""
    for theirs, ours, stop in ((broken, fixed, "accepted"), (fixed, broken, "revision_limit")):
        write_files(sample.root, {file: theirs, "answer": ours})
        agent = f"cp answer {file}"
        receipt = sample.run(agent_command=agent, gates=[gate], max_revisions=0, runtime=runtime)
        assert receipt["stopReason"] == stop, receipt["evidence"]
        assert receipt["runtimes"]["gates"] == runtime
        assert (sample.root / file).read_text() == theirs


@pytest.mark.slow
def test_an_editable_install_in_an_ignored_environment(make_sample, runtime, monkeypatch):
    test = "import unittest, calc\nclass T(unittest.TestCase):\n  def test(_):\n"
    test += "    assert calc.add(2, 3) == 5\n"
    sample = make_sample(
        {"src/calc/__init__.py": BROKEN, "test_calc.py": test, ".gitignore": ".venv/\n"}
    )
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", sample.root / ".venv"], check=True
    )
    (packages,) = sample.root.glob(".venv/lib/*/site-packages")
    write_files(packages, {"__editable__.calc.pth": f"{sample.root / 'src'}\n"})
    monkeypatch.setenv("PATH", str(sample.root / ".venv" / "bin"), prepend=":")
    check_both_ways(sample, runtime, "src/calc/__init__.py", BROKEN, FIXED, "python -m unittest")


def test_a_linked_package_in_ignored_node_modules(make_sample, runtime):
    require_program("node")
    broken, fixed = (f"module.exports = (a, b) => a {sign} b\n" for sign in "-+")
    test = "require('assert').equal(require('calc')(2, 3), 5)\n"
    sample = make_sample(
        {"calc/index.js": broken, "test.js": test, ".gitignore": "node_modules/\n"}
    )
    (sample.root / "node_modules").mkdir()
    (sample.root / "node_modules" / "calc").symlink_to(sample.root / "calc")
    check_both_ways(sample, runtime, "calc/index.js", broken, fixed, "node test.js")
