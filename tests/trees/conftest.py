import pytest

from tests.support import make_repository
from tests.support.tasks import Sample
from tests.trees.sample import LINES


@pytest.fixture
def repo(tmp_path):
    files = {"a": LINES, "sub dir/b": "b\n", ".gitignore": "*.log\n"}
    return make_repository(tmp_path / "my repo", files)


@pytest.fixture
def sample(tmp_path):
    made = Sample(tmp_path)
    yield made
    made.close()
