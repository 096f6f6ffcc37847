import pytest

from agentsam import App
from tests.support.postgres import shared_server


@pytest.fixture
def postgres_url():
    with shared_server().lending() as lend:
        yield lend()


@pytest.fixture
def new_app(request, tmp_path_factory):
    """Each call is like a process on another host: its own folder, and the real clock."""
    if "postgres_url" in request.fixturenames:
        request.getfixturevalue("postgres_url")  # so that it is dropped after the apps close
    opened = []

    def new_app(url, settings="", *workflows, **options):
        folder = tmp_path_factory.mktemp("host")
        (folder / "agentsam.toml").write_text(settings)
        opened.append(App(url, project=folder, **options))
        for workflow in workflows:
            opened[-1].workflow(workflow)
        return opened[-1]

    yield new_app
    for app in opened:
        app.close()
