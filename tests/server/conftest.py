import contextlib

import pytest

from agentsam import App
from agentsam.control.wiring import with_built_ins
from tests.server.flows import with_flows
from tests.store.fixtures import database_url, new_database_url  # noqa: F401
from tests.support import make_repository
from tests.support.server import Served
from tests.support.tasks import CALCULATOR, IS_FIXED

SETTINGS = f"""
[agent]
command = "sed -i s/-/+/ calc.py"

[task]
gates = ["{IS_FIXED}"]
runtime = "local"
"""


@pytest.fixture
def root(tmp_path):
    return make_repository(tmp_path / "project", CALCULATOR | {"agentsam.toml": SETTINGS})


@pytest.fixture
def serve(root, clock):
    """Starts a server. Unless it has a worker, `work()` does whatever is due."""
    with contextlib.ExitStack() as stack:

        def serve(url=None, settings="", **options):
            with (root / "agentsam.toml").open("a") as file:
                file.write(settings)
            app = with_flows(with_built_ins(App(url, project=root, clock=clock)))
            stack.callback(app.close)
            served = stack.enter_context(Served(app, **{"worker": False} | options))
            served.work = lambda: app.work(until_idle=True)
            return served

        yield serve


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def server_on_each_store(serve, database_url):  # noqa: F811
    return serve(database_url)
