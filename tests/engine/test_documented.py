import re
import runpy
from pathlib import Path

from agentsam.engine.app import host_of
from agentsam.engine.settings import load_policies
from agentsam.system.project import Project
from tests.engine.driving import fast_forward, work

DOCS = Path(__file__).parents[2] / "docs/reference"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_example_workflow_runs_to_its_end(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    Path("flows.py").write_text(example("workflows.md", "python"))
    app = runpy.run_path("flows.py")["app"]
    host_of(app)._clock = clock
    run_id = app.start("release", "1.2.0")
    app.signal(run_id, "ci.finished")
    work(app)
    app.approve(run_id)
    Path("deployed").touch()
    fast_forward(app, clock, run_id)
    assert app.result(run_id, 0) == "Notes for 1.2.0"
    app.close()


def test_the_example_settings_are_accepted(tmp_path):
    (tmp_path / "agentsam.toml").write_text(example("queues.md", "toml"))
    assert load_policies(Project(tmp_path), {}).queues["mail"].retry.delay_ms(1) <= 2000
