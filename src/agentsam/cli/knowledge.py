"""`agentsam knowledge`."""

import atexit
import gc
import os
import sys
from typing import Annotated, Any

import typer

from agentsam.cli.index import describe_vectors, showing_progress
from agentsam.cli.output import Json, commands, local_time, print_json, print_table, say, warn
from agentsam.contracts.errors import invalid
from agentsam.control import knowledge
from agentsam.system.project import Project

cli = commands("Search the repository's index, and see whether it helped.")
_NOT_INDEXED = "This folder is not indexed yet. Run `agentsam index`."
_ANY_TEXT = {"ignore_unknown_options": True}  # a question may start with a dash


@cli.command()
def status(json: Json = False) -> None:
    """Show the active generation, its lanes, and why embedding stopped if it did."""
    found = knowledge.status(Project.find())
    if json:
        return print_json(found)
    if not found["generationId"]:
        return say(_NOT_INDEXED)
    state = "fresh" if found["fresh"] else f"stale ({found['staleFiles']:,} files differ)"
    say(f"Generation  {found['generationId']}, {found['files']:,} files, {state}")
    say(f"Stored      {found['generations']} generations, {found['bytesOnDisk'] / 1e6:.1f} MB")
    say(f"Memory      {found['notes']} notes, {found['acceptedRuns']} accepted runs")
    say(f"Lanes       {', '.join(found['lanes'])}")
    if found["semantic"]:
        say(f"Semantic    {describe_vectors(found['semantic'])}")
    return None


@cli.command()
def freshness(json: Json = False) -> None:
    """Compare the files with the active generation, without indexing them."""
    found = knowledge.freshness(Project.find())
    if json:
        return print_json(found)
    if not found["generationId"]:
        return say(_NOT_INDEXED)
    for kind in ("added", "changed", "removed"):
        for path in found[kind]:
            say(f"{kind:<8} {path}")
    advice = "fresh" if found["fresh"] else "stale; `agentsam index` brings it up to date"
    return say(f"{found['generationId']} is {advice}.")


@cli.command(context_settings=_ANY_TEXT)
def retrieval(
    question: Annotated[
        str, typer.Argument(help="Any text: a question, a name, a stack trace. - reads stdin.")
    ],
    limit: Annotated[int, typer.Option(min=1, help="Excerpts at most.")] = 10,
    max_bytes: Annotated[int | None, typer.Option(min=0, help="Their size at most.")] = None,
    path: Annotated[list[str] | None, typer.Option(help="A file known to matter.")] = None,
    json: Json = False,
) -> None:
    """Bring the index up to date, and show the best evidence for a question."""
    # Skips the last collections. Not for a command that runs users' code, whose files they flush.
    atexit.register(gc.freeze)
    if question == "-":
        question = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    with showing_progress() as progress:
        found = knowledge.retrieval(
            Project.find(), question, limit, path or (), max_bytes, progress
        )
    if json:
        return print_json(found)
    receipt = found["receipt"]
    for ref, item in zip(receipt["evidenceRefs"], found["evidence"], strict=True):
        say(f"--- {ref} ({item['reason']})\n{item['text']}\n")
    for warning in receipt.get("warnings", ()):
        warn(warning)
    return say(f"{receipt['selected']} excerpts, {receipt['bytesInjected']:,} bytes.")


@cli.command()
def generations(json: Json = False) -> None:
    """List the stored generations, of this folder, its worktrees and runs."""
    found = knowledge.generations(Project.find())
    if json:
        return print_json(found)
    rows = [
        (g["generationId"], g["files"], local_time(g["createdAt"]), "yes" if g["active"] else "")
        for g in found
    ]
    return (
        print_table(("GENERATION", "FILES", "CREATED", "ACTIVE"), rows)
        if rows
        else say(_NOT_INDEXED)
    )


@cli.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 30d.")],
    backend: Annotated[
        bool,
        typer.Option(
            "--backend", help="Also from pgvector or Vectorize, if no other clone uses it."
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Delete old generations, unused vectors and the records of accepted runs. Notes stay."""
    gone = knowledge.prune(Project.find(), older_than, backend=backend)
    if json:
        return print_json(gone)
    return say(
        f"Pruned {gone['generations']:,} generations, {gone['vectors']:,} vectors"
        f" and {gone['acceptedRuns']:,} records of accepted runs."
    )


@cli.command()
def receipt(
    run_id: Annotated[str, typer.Argument(help="A run's id, or the start of it.")],
    url: Annotated[
        str | None,
        typer.Option(envvar="AGENTSAM_CONTROL_PLANE_URL", help="The server that has the run."),
    ] = None,
    json: Json = False,
) -> None:
    """Show what retrieval gave a run, and how much of it the agent went on to use."""
    from agentsam.cli.run_common import connect

    found = connect(url).knowledge_receipt(run_id)
    if json:
        return print_json(found)
    if not found["retrievals"]:
        return say(f"Run {found['runId']} has retrieved nothing.")
    outcomes = ", ".join(dict.fromkeys(one["outcome"] for one in found["retrievals"]))
    searches = found["fallbackSearches"]
    say(f"Retrievals         {len(found['retrievals'])} ({outcomes})")
    say(f"Injected           {found['selected']} excerpts, {found['bytesInjected']:,} bytes")
    say(f"Lanes              {', '.join(found['lanes']) or 'none'}")
    say(f"Cache hits         {found['cacheHits']:,} files; {found['filesParsed']:,} were parsed")
    say(f"Embedding calls    {found['embeddingCalls']:,}")
    say(f"Fallback searches  {'not observed' if searches is None else searches}")
    say(f"Files read         {_overlap(found['filesRead'])}")
    return say(f"Files changed      {_overlap(found['filesChanged'])}")


def _overlap(files: dict[str, Any] | None) -> str:
    if files is None:
        return "not observed"
    missed = f"; not {', '.join(files['notInPacket'][:5])}" if files["notInPacket"] else ""
    return f"{files['inPacket']} of {files['total']} were in the packet{missed}"


@cli.command()
def note(
    text: Annotated[str | None, typer.Argument(help="Left out, the notes are listed.")] = None,
    path: Annotated[list[str] | None, typer.Option(help="A file that it is about.")] = None,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Forget a note.")] = None,
    json: Json = False,
) -> None:
    """Keep a note that retrieval gives to later runs when it bears on their task."""
    project = Project.find()
    if (remove and text is not None) or (path and text is None):
        raise invalid("Give a note's text, with any --path, or else --remove ID.")
    if remove:
        removed = knowledge.remove_note(project, remove)
        return print_json(removed) if json else say(f"Removed {remove}.")
    if text is not None:
        added = knowledge.add_note(project, text, list(map(os.path.abspath, path or ())))
        return print_json(added) if json else say(f"Kept as {added['id']}.")
    found = knowledge.notes(project)
    if json:
        return print_json(found)
    rows = [(one["id"], local_time(one["createdAt"]), one["text"]) for one in found]
    return print_table(("ID", "WRITTEN", "TEXT"), rows) if rows else say("There are no notes.")
