from datetime import datetime

import pytest

from agentsam.control import schedules
from tests.engine.driving import refused, work


async def report(run):
    await run.wait_for_event("done")


@pytest.fixture
def app(open_app):
    app = open_app()
    app.workflow(report)
    return app


def go_to(clock, moment):
    clock.advance(datetime.fromisoformat(moment).timestamp() - clock.now_ms() / 1000)


def ticks(app):
    return [run.metadata["scheduledFor"][5:16] for run in reversed(app.runs())]


@pytest.mark.parametrize(
    ("missed", "expected"),
    [
        ("latest", ["02-01T03:00"]),
        ("all", ["02-01T01:00", "02-01T02:00", "02-01T03:00"]),
        ("skip", []),
    ],
)
def test_missed_ticks_follow_the_rule_and_the_next_is_on_time(app, clock, missed, expected):
    go_to(clock, "2027-02-01T00:30Z")
    app.schedule("hourly", "0 * * * *", report, missed=missed)
    go_to(clock, "2027-02-01T03:30Z")
    app.schedule("hourly", "0 * * * *", report, missed=missed)  # as a restarted program would
    work(app)
    assert ticks(app) == expected
    go_to(clock, "2027-02-01T04:00Z")
    work(app)
    work(app)
    assert ticks(app) == [*expected, "02-01T04:00"]


@pytest.mark.parametrize("missed", ["latest", "all"])
@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-27T00:00Z", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
        ("2027-10-30T00:00Z", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
    ],
    ids=["skipped hour", "repeated hour"],
)
def test_a_daily_tick_fires_once_when_the_clocks_change(app, clock, missed, start, expected):
    go_to(clock, start)
    app.schedule("nightly", "30 2 * * *", report, timezone="Europe/Paris", missed=missed)
    for _ in range(3):
        for minutes in (40, 30, 30, 1340):
            clock.advance(minutes * 60)
            work(app)
    assert ticks(app) == expected


def test_a_dedupe_key_keeps_ticks_from_overlapping(app, clock):
    app.schedule("often", "* * * * *", report, dedupe_key="report")
    for _ in range(3):
        clock.advance(60)
        work(app)
    (only,) = app.runs()
    app.signal(only.id, "done")
    work(app)
    clock.advance(60)
    work(app)
    assert len(app.runs()) == 2
    app.unschedule("often")
    assert app.schedules() == []


def test_an_argument_from_a_command_line_is_json_unless_text_is_asked_for(app):
    @app.workflow
    async def release(run, version: str, count, note):
        pass

    saved = schedules.add(app, "r", "0 0 * * *", "release", ["1.20", "3", "plain words"])
    assert saved.to_wire()["arguments"] == ["1.20", 3, "plain words"]
    with refused("input_invalid", "missing a required argument"):
        schedules.add(app, "r", "0 0 * * *", "release", [])


def test_a_schedule_that_cannot_work_is_refused(app):
    for cron, options, message in (
        ("every day", {}, "not a cron expression"),
        ("0 0 * * *", {"timezone": "Europe/Pariss"}, "Did you mean 'Europe/Paris'"),
        ("0 0 * * *", {"missed": "some"}, "'latest', 'all' or 'skip'"),
    ):
        with refused("input_invalid", message):
            app.schedule("bad", cron, report, **options)
    with refused("schedule_not_found"):
        app.unschedule("bad")
