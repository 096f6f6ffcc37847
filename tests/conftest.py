import os
from collections import Counter

import pytest

from agentsam import App
from agentsam.testing import FakeClock
from tests.support import ALL_TESTS, NOT_INSTALLED, blocking

_ALWAYS_ON_POSTGRES = ("scenario", "test_crash_sweep", "test_simulation", "test_workflows")
_LEFT_OUT = "slow, so left to .ci/run or to AGENTSAM_TESTS_ALL=1"


def pytest_collection_modifyitems(config, items):
    """What is slow is left to .ci/run. That includes making a PostgreSQL database for each test."""

    def is_left(item):
        if item.get_closest_marker("slow"):
            return True
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        is_shared = parameters.get("new_database_url") == "postgres"
        return is_shared and not any(part in item.nodeid for part in _ALWAYS_ON_POSTGRES)

    if not ALL_TESTS:
        for item in filter(is_left, items):
            item.add_marker(pytest.mark.skip(_LEFT_OUT), append=False)


def pytest_terminal_summary(terminalreporter):
    """A line for each reason to skip, where pytest's own summary has one for each test."""
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    if reasons:
        terminalreporter.section("skipped")
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count:4} {reason}")
    if any(reason.endswith(NOT_INSTALLED) for reason in reasons):
        terminalreporter.line("Install those programs to run their tests; .ci/run shows how.")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test often waits for another process."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's store, keys or git settings."""
    for name in list(os.environ):
        is_ours = name.startswith("AGENTSAM_") and not name.startswith("AGENTSAM_TESTS_")
        if is_ours or name.startswith(("OPENAI_", "ANTHROPIC_", "GIT_")):
            monkeypatch.delenv(name)
    # Without bytecode, every command that a test starts would compile all that it imports.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.fixture(autouse=True)
def _no_git_on_the_event_loop():
    yield
    found, blocking.found[:] = blocking.found[:], []
    assert not found, f"git ran on the worker's event loop; use asyncio.to_thread:\n{found[0]}"


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def app(tmp_path, clock):
    app = App(project=tmp_path, clock=clock)
    yield app
    app.close()
