"""Recurring starts. A tick moves its schedule on and starts its run in one transaction."""

from dataclasses import astuple, fields, replace
from datetime import datetime

from agentsam.contracts.errors import AgentsamError, invalid, suggestion
from agentsam.contracts.records import Schedule
from agentsam.contracts.values import iso_time
from agentsam.store import children, runs
from agentsam.store.database import Tx, placeholders
from agentsam.store.runs import NewRun

_NAMES = [field.name for field in fields(Schedule)]
_SELECT = f"SELECT {', '.join(_NAMES)} FROM schedules"
_ON_TIME_MS = 60_000
_TICKS_AT_ONCE = 100


def save(tx: Tx, schedule: Schedule) -> Schedule:
    """Saving again keeps the next tick unless the times change, so that a restart loses none."""
    tx.lock("schedules")
    if schedule.missed not in ("latest", "all", "skip"):
        raise invalid(f"Missed ticks are 'latest', 'all' or 'skip', not {schedule.missed!r}.")
    next_at = _tick(schedule, tx.now)
    if next_at is None:
        raise invalid(f"The cron expression {schedule.cron!r} never fires.")
    if row := tx.row(f"{_SELECT} WHERE name = ?", schedule.name):
        old = Schedule(*row)
        if (old.cron, old.timezone) == (schedule.cron, schedule.timezone):
            next_at = old.next_at
        schedule = replace(schedule, last_run_id=old.last_run_id)
        remove(tx, schedule.name)
    schedule = replace(schedule, next_at=next_at)
    tx.run(
        f"INSERT INTO schedules ({', '.join(_NAMES)}) VALUES ({placeholders(_NAMES)})",
        *astuple(schedule),
    )
    tx.topics.add("work")
    return schedule


def remove(tx: Tx, name: str) -> None:
    names = tx.column("SELECT name FROM schedules")
    if name not in names:
        message = f"There is no schedule {name!r}.{suggestion(name, names)}"
        raise AgentsamError("schedule_not_found", message)
    tx.run("DELETE FROM schedules WHERE name = ?", name)


def listed(tx: Tx) -> list[Schedule]:
    return [Schedule(*row) for row in tx.rows(f"{_SELECT} ORDER BY name")]


def fire_due(tx: Tx) -> None:
    tx.lock("schedules")
    for row in tx.rows(f"{_SELECT} WHERE next_at <= ?", tx.now):
        schedule = Schedule(*row)
        due, run_id = schedule.next_at, schedule.last_run_id
        if schedule.missed != "all":
            due = _tick(schedule, tx.now + 1000, backwards=True)
        for _ in range(_TICKS_AT_ONCE):
            if due is None or due > tx.now:
                break
            if schedule.missed != "skip" or tx.now - due < _ON_TIME_MS:
                run_id = children.start(tx, _run_for(schedule, due))
            due = _tick(schedule, due)
        tx.run(
            "UPDATE schedules SET next_at = ?, last_run_id = ? WHERE name = ?",
            due,
            run_id,
            schedule.name,
        )


def _run_for(schedule: Schedule, due: int) -> NewRun:
    return NewRun(
        runs.new_run_id(),
        schedule.workflow,
        schedule.input,
        schedule.queue,
        dedupe_key=schedule.dedupe_key,
        metadata={"schedule": schedule.name, "scheduledFor": iso_time(due)},
    )


def _tick(schedule: Schedule, moment: int, *, backwards: bool = False) -> int | None:
    """The first tick after the moment, or the last one before it."""
    from zoneinfo import ZoneInfo, available_timezones

    from cronsim import CronSim, CronSimError

    try:
        start = datetime.fromtimestamp(moment // 1000, ZoneInfo(schedule.timezone))
    except (LookupError, ValueError, OSError):
        hint = suggestion(schedule.timezone, available_timezones())
        raise invalid(f"There is no time zone {schedule.timezone!r}.{hint}") from None
    try:
        ticks = (int(t.timestamp()) * 1000 for t in CronSim(schedule.cron, start, backwards))
        # Inside the hour that autumn repeats, the library also offers the hour's first pass.
        return next(
            (tick for tick in ticks if (tick < moment if backwards else tick > moment)), None
        )
    except CronSimError as error:
        raise invalid(f"{schedule.cron!r} is not a cron expression: {error}.") from None
