import pytest

from agentsam.testing import ScriptedModel
from tests.agents.bench import Bench


@pytest.fixture
def bench(tmp_path, clock):
    bench = Bench.create(tmp_path / "my repo", clock)
    yield bench
    bench.app.close()


@pytest.fixture
def model(tmp_path):
    return ScriptedModel(tmp_path / "script")
