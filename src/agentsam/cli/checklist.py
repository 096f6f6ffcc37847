"""A run's progress: a live checklist at a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

from agentsam.cli.output import one_line, printable, warn
from agentsam.control.api import Wire

MARKS = {"completed": "✓", "failed": "✗", "cancelled": "-", "pending": "○"}
_NOTES = {"approval": "needs approval", "waiting": "waiting", "review": "being checked"}
_ACTIVITY = ("step.started", "step.completed", "step.failed", "step.retry_scheduled")


class ProgressSource(Protocol):
    def state(self, run_id: str) -> Wire | None: ...
    def events(self, run_id: str, after: int = -1, limit: int | None = None) -> list[Wire]: ...


def checklist(state: Wire) -> dict[str, str]:
    """One line for each node, drawn from `agentsam.run-state.v1` alone."""
    depths: dict[str | None, int] = {None: -1}
    parents = {node.get("parent") for node in state["nodes"].values()}
    lines = {}
    for key, node in state["nodes"].items():
        depths[key] = depths[node.get("parent")] + 1
        notes = [f"revision {node['revision']}"] if node["revision"] else []
        notes += [_NOTES[node["status"]]] if node["status"] in _NOTES else []
        said = f" ({', '.join(notes)})" if notes else ""
        if node["status"] == "failed" and "error" in node and key not in parents:
            said += f": {one_line(node['error'].removeprefix(node['label'] + ':'))}"
        mark = MARKS.get(node["status"], "●")
        lines[key] = f"{'  ' * depths[key]}{mark} {one_line(node['label'], 70)}{said}"
    return lines


class Display:
    """Writes to standard error, so that standard output holds only the result."""

    def __init__(self, source: ProgressSource, run_id: str, live: Any) -> None:
        self._source, self._run_id, self._live = source, run_id, live
        self._after = -1
        self._steps: dict[str, str] = {}
        self._shown: dict[str, str] = {}
        self._doing = ""

    def skip_the_past(self) -> None:
        self._shown = self._lines()

    def note(self, lines: list[str]) -> None:
        for line in lines:
            if self._live:
                self._live.console.out(printable(line), highlight=False)
            else:
                warn(line)

    def refresh(self) -> None:
        lines = self._lines()
        if self._live:
            self._draw(list(lines.values()))
            return
        for key, line in lines.items():
            if line != self._shown.get(key) and not line.lstrip().startswith(MARKS["pending"]):
                warn(line)
        self._shown = lines

    def _lines(self) -> dict[str, str]:
        for event in self._source.events(self._run_id, self._after):
            self._after = event["seq"]
            if event["eventType"] in _ACTIVITY:
                status = event["eventType"].removeprefix("step.")
                self._steps[event["stepId"]] = (
                    f"{MARKS.get(status, '●')} {one_line(event['label'])}"
                )
                self._doing = one_line(event["label"], 70) if status == "started" else ""
        state = self._source.state(self._run_id)
        return checklist(state) if state else dict(self._steps)

    def _draw(self, lines: list[str]) -> None:
        from rich.text import Text

        room = max(self._live.console.height - 3, 3)
        if len(lines) > room:
            busy = [line for line in lines if line.lstrip()[0] in "●✗"]
            done = sum(line.lstrip()[0] == MARKS["completed"] for line in lines)
            lines = [*busy[: room - 1], f"{done} of {len(lines)} done"]
        text = Text(printable("\n".join(lines)), no_wrap=True, overflow="ellipsis")
        for mark, style in (("✓", "green"), ("✗", "red"), ("●", "yellow"), ("○.*", "dim")):
            text.highlight_regex(f"(?m)^ *{mark}", style)
        text.append(printable(f"\n{self._doing}") if self._doing else "", "dim")
        self._live.update(text, refresh=True)


@contextmanager
def showing(source: ProgressSource, run_id: str, transient: bool = False) -> Iterator[Display]:
    if not sys.stderr.isatty():
        yield Display(source, run_id, None)
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True)
    with Live(
        console=console, auto_refresh=False, redirect_stdout=False, transient=transient
    ) as live:
        yield Display(source, run_id, live)
