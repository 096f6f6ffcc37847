import contextlib

import pytest

from tests.studio.browser import Studio, chromium
from tests.support.tasks import CALCULATOR


@pytest.fixture(scope="module")
def browser():
    """Not for longer, since Playwright keeps an event loop running in this thread."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def studio(browser, tmp_path):
    with contextlib.closing(Studio(browser, tmp_path / "project", CALCULATOR)) as studio:
        yield studio
