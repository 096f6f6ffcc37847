"""A change that a model wrote into its answer and never made, as small models do."""

import re
import textwrap

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import Call, Reply, Turn
from agentsam.agents.tools.files import ask_snapshot
from agentsam.knowledge.roles import roles_of

REMINDER = (
    "No file has changed: code in a reply does nothing. Make the change now, by calling edit_file"
    " or write_file. If none is needed, say why."
)
_MAX_REMINDERS = 2
_MAX_FUNCTIONS = 10
_CODE = re.compile(r"`|^( {4}|\t)\S", re.MULTILINE)
_FUNCTION = re.compile(r"\s*((export|default|async|pub)\s+)*(def|function|func|fn)\b.*[:{]\s*")
_ELISION = re.compile(r"^\s*(#|//)?\s*\.\.\.", re.MULTILINE)


def only_talked(desk: AgentContext, turns: list[Turn], reply: Reply) -> bool:
    """Whether an answer that changed nothing seems to have meant to."""
    output = desk.prompt.output
    if reply.calls or desk.read_only or output is None or output.type != "change":
        return False
    tried = any(call.name == "edit_file" for turn in turns[-1:] for call in turn.reply.calls)
    return tried or bool(_CODE.search(reply.text))


def may_remind(turns: list[Turn]) -> bool:
    notes = [turn.note for turn in turns]
    return notes[-1:] != [REMINDER] and notes.count(REMINDER) < _MAX_REMINDERS


async def edits_in(desk: AgentContext, text: str, turn: int) -> list[Call]:
    """An edit for each whole function whose first line is in exactly one place of the source."""
    lines = text.splitlines()
    shown = [_block(lines, at) for at, line in enumerate(lines) if _FUNCTION.fullmatch(line)]
    edits = {}
    for block in shown[:_MAX_FUNCTIONS]:
        new, header = textwrap.dedent("\n".join(block)), block[0].strip()
        place = await _place_of(desk, header) if block[1:] and not _ELISION.search(new) else None
        if place and new.split() != place[1].split():  # or else it quotes what is there
            path, old = place
            margin = old.removesuffix(old.lstrip())
            edits[header] = {"path": path, "old": old, "new": textwrap.indent(new, margin)}
    return [
        Call(f"described_{turn}_{number}", "edit_file", desk.redact(arguments))
        for number, arguments in enumerate(edits.values())
    ]


async def _place_of(desk: AgentContext, header: str) -> tuple[str, str] | None:
    """The file that has the function, and the function's text."""
    found = await ask_snapshot(desk, "grep", "-nIzF", "-e", header.replace("\0", ""), desk.tree)
    hits = [hit.removeprefix(f"{desk.tree}:").split("\0", 2) for hit in found.split("\n")]
    places = [hit for hit in hits if len(hit) == 3 and hit[2].strip("\ufeff \t\r") == header]
    roles = roles_of([path for path, _, _ in places])
    sources = [place for place, role in zip(places, roles, strict=True) if role == "source"]
    if len(sources) != 1:
        return None
    path, number, _ = sources[0]
    content = await ask_snapshot(desk, "cat-file", "blob", f"{desk.tree}:{path}")
    lines = content.removeprefix("\ufeff").replace("\r\n", "\n").split("\n")
    return path, "\n".join(_block(lines, int(number) - 1))


def _block(lines: list[str], start: int) -> list[str]:
    """A line, those indented under it, and its closing brace."""
    margin, end = len(lines[start]) - len(lines[start].lstrip()), start + 1
    for at in range(start + 1, len(lines)):
        if lines[at][: margin + 1].strip():
            if lines[start].rstrip().endswith("{") and lines[at].strip().startswith("}"):
                end = at + 1
            break
        end = at + 1 if lines[at].strip() else end
    return lines[start:end]
