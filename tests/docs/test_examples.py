"""The files in examples/ do their jobs."""

import runpy
import sys
from pathlib import Path

import pytest

from agentsam.control.wiring import with_built_ins
from agentsam.system.authored_files import AuthoredFile
from agentsam.tasks import task_receipt
from tests.support.tasks import CALCULATOR, FIXED, Sample, review, write

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def sample(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    settings = '[agent]\ncommand = "sed -i s/-/+/ calc.py"\n[task]\nruntime = "local"\n'
    more = {"agentsam.toml": settings, "other.py": "", "done.py": '"""It has one."""\n'}
    sample = Sample(tmp_path, CALCULATOR | more)
    yield sample
    sample.close()


def task(name):
    return AuthoredFile.read(EXAMPLES / name).data


@pytest.mark.slow
def test_a_fix_is_tested_reviewed_and_approved(sample):
    sample.model.write(write("calc.py", FIXED), when="subtracts")
    sample.model.write(review("pass"), scope="review")
    sample.run(task("fix_with_review.yaml"), inputs={"bug": "It subtracts"})
    sample.control.approve(sample.id)
    assert sample.work()["stopReason"] == "accepted"


def test_each_module_that_lacks_a_docstring_gets_its_own_agent(sample):
    agent = """echo '"Documented."' > "$(grep -x '[a-z]*.py')" """
    receipt = sample.run(task("document_each_module.yaml"), agent_command=agent)
    assert receipt["stopReason"] == "accepted"
    assert [change["path"] for change in receipt["result"]["changes"]] == ["calc.py", "other.py"]


@pytest.mark.slow
def test_a_failing_night_starts_a_repair_that_waits_for_a_person(sample, monkeypatch):
    monkeypatch.chdir(sample.root)
    app = with_built_ins(runpy.run_path(EXAMPLES / "nightly_repair.py", run_name="__main__")["app"])
    (schedule,) = app.schedules()
    night = app.start(schedule.workflow)
    app.work(until_idle=True)
    assert app.get(app.result(night)).status == "awaiting_approval"
    assert task_receipt(app, app.result(night)).criteria[0].status == "pass"
    app.close()
