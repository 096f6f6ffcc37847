"""Every test of the store and the engine runs once for each dialect listed here."""

import itertools

import pytest

from agentsam import App
from tests.support.postgres import shared_server


@pytest.fixture(params=["sqlite", "postgres"])
def new_database_url(request, tmp_path):
    """Each call gives the URL of another empty database."""
    if request.param == "sqlite":
        numbers = itertools.count()
        yield lambda: f"sqlite:///{tmp_path}/runs-{next(numbers)}.db"
    else:
        with shared_server().lending() as lend:
            yield lend


@pytest.fixture
def database_url(new_database_url):
    return new_database_url()


@pytest.fixture
def open_app(database_url, tmp_path, clock):
    """Each call is like another process on the same store. `settings` is its agentsam.toml."""
    opened = []

    def open_app(settings="", **options):
        (tmp_path / "agentsam.toml").write_text(settings)
        opened.append(App(database_url, **{"project": tmp_path, "clock": clock} | options))
        return opened[-1]

    yield open_app
    for app in opened:
        app.close()


@pytest.fixture
def app(open_app):
    return open_app()
