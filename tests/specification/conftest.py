import pytest

from agentsam import App
from agentsam.testing import ScriptedModel
from tests.support import make_repository
from tests.support.tasks import CALCULATOR


@pytest.fixture
def root(tmp_path):
    return make_repository(tmp_path / "project", CALCULATOR)


@pytest.fixture
def app(root, clock):
    app = App(project=root, clock=clock)
    yield app
    app.close()


@pytest.fixture
def model(tmp_path):
    return ScriptedModel(tmp_path / "script")
