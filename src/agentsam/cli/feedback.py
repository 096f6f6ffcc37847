"""`agentsam feedback`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from agentsam.cli.output import (
    Json,
    commands,
    local_time,
    print_json,
    print_table,
    say,
    say_that_it_is_local,
    warn,
)
from agentsam.cli.receipts import short
from agentsam.cli.run_common import Detach, RunId, Url, carry_on, connect
from agentsam.contracts.errors import invalid
from agentsam.control import feedback
from agentsam.control.local import LocalControl
from agentsam.control.wiring import open_existing_app
from agentsam.system.user import user_name

cli = commands("Record what you think of runs, analyse it, and promote changes to the catalog.")
_REPORT = "evaluation.json"


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, show_default=False)


@cli.command()
def record(
    run_id: RunId,
    verdict: Annotated[
        str | None, typer.Argument(help="looks-good, needs-changes or something-is-wrong.")
    ] = None,
    outcome: Annotated[str | None, _option("WORD", f"{', '.join(feedback.OUTCOMES)}.")] = None,
    preference: Annotated[
        str | None, _option("WORD", f"{', '.join(feedback.PREFERENCES)}.")
    ] = None,
    note: Annotated[str | None, _option("TEXT", "What you saw.")] = None,
    attach: Annotated[list[Path] | None, _option("FILE", "Such as a screenshot.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Add a verdict, an outcome after delivery or a preference. It changes no run or prompt."""
    files = {path.name: _read(path) for path in attach or ()}
    if len(files) < len(set(attach or ())):
        raise invalid("Two attachments have the same name; rename one.")
    entry = connect(url).ledger.record(
        run_id,
        verdict=verdict,
        outcome=outcome,
        preference=preference,
        note=note,
        attachments=files,
    )
    return print_json(entry) if as_json else say(f"Recorded as entry {entry['serial']}.")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(feedback.MAX_ATTACHMENT_BYTES + 1)
    except OSError as error:
        raise invalid(f"{path} cannot be read: {error.strerror}.") from None


@cli.command("list")
def list_entries(
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this run.")] = None,
    kind: Annotated[list[str] | None, _option("WORD", f"{', '.join(feedback.KINDS)}.")] = None,
    before: Annotated[int | None, _option("N", "Only entries with a lower number.")] = None,
    limit: int = 50,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show the ledger, newest first."""
    found = connect(url).ledger.entries(run_id, kind or (), before, limit)
    if as_json:
        return print_json({"entries": found})
    if not found:
        return say("The ledger has no such entries.")
    return print_table(("N", "TIME", "KIND", "RUN", "SAID", "NOTE"), map(_line, found))


def _line(entry: dict[str, Any]) -> tuple[Any, ...]:
    said = entry.get("outcome") or entry.get("preference") or entry.get("stopReason")
    files = [f"[{file['name']} {file['sha256'][:8]}]" for file in entry["attachments"]]
    return (
        entry["serial"],
        local_time(entry["createdAt"]),
        entry["kind"],
        short(entry["runId"] or "-"),
        said or entry.get("entry") or entry["feedback"]["verdict"],
        " ".join([entry.get("note") or "", *files]),
    )


@cli.command()
def attachment(
    digest: Annotated[str, typer.Argument(help="Its SHA-256, or the start of it.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    url: Url = None,
) -> None:
    """Save an attachment."""
    content = connect(url).ledger.attachment(digest)
    try:
        output.write_bytes(content)
    except OSError as error:
        raise invalid(f"Cannot write {output}: {error.strerror}.") from None


@cli.command()
def analyse(
    by: Annotated[str | None, _option("WORD", "skill, cookbook, model or criterion.")] = None,
    since: Annotated[str | None, _option("SPAN", "How far back, such as 30d.")] = None,
    schedule: Annotated[str | None, _option("CRON", "Do it by the calendar, as a run.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Count passes and failures by skill, cookbook, model and criterion."""
    if schedule is not None:
        if url:
            raise invalid("A schedule is added on the server itself; leave out --url.")
        saved = feedback.schedule_analysis(open_existing_app(), schedule, since)
        told = f"Scheduled as {saved.name}. Each analysis is the result of a run."
        return print_json(saved.to_wire()) if as_json else say(told)
    report = connect(url).ledger.analyse(since, by)
    if as_json:
        return print_json(report)
    say(f"{report['entries']} entries.")
    for group, rows in ((group, rows) for group, rows in report["by"].items() if rows):
        say()
        header = group.upper(), "RUNS", "PASSED", "FAILED", "BY PEOPLE", "MOST OFTEN"
        keys = "id", "runs", "passed", "failed", "failedByPeople"
        lines = (
            [*map(row.get, keys), ", ".join([*row["categories"], *row["notes"]])] for row in rows
        )
        print_table(header, lines)
    for run in report["disputed"]:
        told = f"ended as {run['stopReason']}, and a person says {run['verdict']}"
        say(f"Disputed: {short(run['runId'])} {told}. {run['note'] or ''}".rstrip())
    return None


cli.command("analyze", hidden=True)(analyse)


@cli.command()
def promote(
    candidate: Annotated[
        Path | None, typer.Argument(help="A skill's folder, or another entry's file.")
    ] = None,
    baseline: Annotated[str | None, _option("ID", "A regression-review run to promote.")] = None,
    model: Annotated[str | None, _option("PROVIDER:NAME", "For cases that need an agent.")] = None,
    base_url: Annotated[str | None, _option("URL", "The model's server.")] = None,
    agent: Annotated[str | None, _option("NAME", "An outside agent.")] = None,
    agent_command: Annotated[str | None, _option("CMD", "Any program.")] = None,
    runtime: Annotated[str | None, _option("NAME", "Where the cases run.")] = None,
    detach: Detach = False,
    as_json: Json = False,
) -> None:
    """Evaluate a candidate beside the current version. Exits 3 while it waits for your approval."""
    from agentsam.contracts.requests import TaskRequest
    from agentsam.control import promotions

    if (candidate is None) == (baseline is None):
        raise invalid("Give a candidate's path, or --baseline with a run's id.")
    say_that_it_is_local("feedback promote")
    app = open_existing_app()
    if candidate:
        who = TaskRequest(
            model=model,
            base_url=base_url,
            agent=agent,
            agent_command=agent_command,
            runtime=runtime,
        )
        run_id = promotions.start(app, candidate, who)
    else:
        run_id = promotions.start_baseline(app, baseline or "")
    warn(f"Run {run_id}")
    control = LocalControl(app)
    try:
        carry_on(control, run_id, detach, False, as_json)
    finally:
        if not as_json and any(item.name == _REPORT for item in app.artifacts(run_id)):
            _show_evaluation(json.loads(app.artifact(run_id, _REPORT)))


def _show_evaluation(report: dict[str, Any]) -> None:
    say(f"\n{report['diff'][:4000]}\n")
    rows = ([c["name"], c["current"]["detail"], c["candidate"]["detail"]] for c in report["cases"])
    print_table(("CASE", "CURRENT", "CANDIDATE"), rows)


@cli.command()
def rollback(
    entry: Annotated[str, typer.Argument(help="KIND/ID, such as preset/strict.")],
    as_json: Json = False,
) -> None:
    """Undo an entry's latest promotion."""
    from agentsam.control import promotions

    say_that_it_is_local("feedback rollback")
    done = promotions.roll_back(open_existing_app(), entry, user_name())
    return print_json(done) if as_json else say(done["note"])
