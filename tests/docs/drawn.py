"""The parts of the docs that are drawn from the code. Run it to redraw them."""

import re
from collections import defaultdict
from pathlib import Path

from agentsam.contracts.codes import CODES
from agentsam.contracts.states import MOVES, TERMINAL, WAITING, Status

DOCS = Path(__file__).parents[2] / "docs"


def error_codes():
    alike = defaultdict(list)
    for code, meaning in sorted(CODES.items()):
        alike[meaning].append(f"`{code}`")
    lines = ["| Exit | HTTP | Retry class | Codes |", "|---|---|---|---|"]
    for meaning in sorted(alike, key=lambda m: (-m.exit_status, m.http_status, m.retry_class)):
        cells = meaning.exit_status, meaning.http_status, meaning.retry_class
        lines.append(f"| {' | '.join(map(str, cells))} | {', '.join(alike[meaning])} |")
    return "\n".join(lines)


def states():
    """The waiting states are drawn as one box. An arrow to or from it holds for each of them."""
    waiting = [status for status in Status if status in WAITING]
    assert len({MOVES[status] for status in waiting}) == 1
    lines = ["```mermaid", "stateDiagram-v2", "    state waiting {"]
    lines += [f"        {status}" for status in waiting]
    lines += ["    }", "    [*] --> queued"]
    for old in (*(status for status in Status if status not in WAITING), waiting[0]):
        targets = [str(status) for status in Status if status in MOVES[old]]
        if MOVES[old] >= WAITING:
            targets = ["waiting", *(status for status in targets if status not in WAITING)]
        lines += [f"    {'waiting' if old in WAITING else old} --> {new}" for new in targets]
    lines += [f"    {status} --> [*]" for status in Status if status in TERMINAL]
    return "\n".join([*lines, "```"])


PARTS = {"reference/commands.md": error_codes, "concepts/architecture.md": states}


def redrawn(page):
    text, count = re.subn(
        r"(?s)(<!-- drawn by tests/docs/drawn.py -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n{PARTS[page]()}\n\n{found[2]}",
        (DOCS / page).read_text(),
    )
    assert count == 1
    return text


if __name__ == "__main__":
    for page in PARTS:
        (DOCS / page).write_text(redrawn(page))
