import pytest

from tests.support.tasks import Sample


@pytest.fixture
def make_sample(tmp_path):
    made = []

    def make(*arguments, **options):
        made.append(Sample(tmp_path / str(len(made)), *arguments, **options))
        return made[-1]

    yield make
    for sample in made:
        sample.close()


@pytest.fixture
def sample(make_sample):
    return make_sample()
