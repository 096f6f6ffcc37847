import pytest

from tests.checking.sample import Repository


@pytest.fixture
def repository(tmp_path):
    repository = Repository(tmp_path / "my project")
    yield repository
    repository.app.close()
