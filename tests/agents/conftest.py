import os

import pytest

from agentsam.testing import ScriptedModel
from tests.agents.sample import Sample


@pytest.fixture
def sample(tmp_path, clock):
    sample = Sample.create(tmp_path / "my repo", clock)
    yield sample
    sample.app.close()


@pytest.fixture
def model(tmp_path):
    return ScriptedModel(tmp_path / "script")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty one, and none of the developer's variables, for a real agent's command line."""
    for name in list(os.environ):
        if name not in ("PATH", "XDG_CONFIG_HOME") and not name.startswith(
            ("AGENTSAM_", "GIT_", "PYTEST_")
        ):
            monkeypatch.delenv(name)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"
