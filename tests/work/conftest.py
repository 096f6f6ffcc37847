import pytest

from tests.support.tasks import Bench


@pytest.fixture
def make_bench(tmp_path):
    made = []

    def make(*arguments, **options):
        made.append(Bench(tmp_path / str(len(made)), *arguments, **options))
        return made[-1]

    yield make
    for bench in made:
        bench.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
