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
