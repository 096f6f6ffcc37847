"""The repository's own instructions for agents: AGENTS.md and its kin.

They come from the starting tree, so that an agent cannot write orders for its own revision or its
reviewer. That tree is the user's, which gives them their trust.
"""

import posixpath
import re
from dataclasses import dataclass

from agentsam.agents.compiler import tagged
from agentsam.agents.context import AgentContext
from agentsam.knowledge.packet import PLACES
from agentsam.system.redaction import is_secret_file, redact_code
from agentsam.trees.objects import Entry, Objects

_NAME = re.compile(
    r"(?P<folder>(.*/)??)((AGENTS?|\.claude/CLAUDE|CLAUDE|GEMINI|\.github/copilot-instructions)\.md"
    r"|\.(cursor|windsurf|cline)rules"
    r"|(?P<for_some>\.(cursor|claude)/rules/.+\.mdc?|\.github/instructions/.+\.instructions\.md))",
    re.IGNORECASE,
)
_NOT_OURS = re.compile(r"(^|/)(node_modules|vendor|third_party|site-packages|fixtures|testdata)/")
_MOST_CHARACTERS = 24_000
_MOST_LISTED = 20
_RULE = (
    "# The repository's instructions\nFollow each for the files under its folder, unless the task"
    " or a constraint says otherwise."
)


@dataclass(frozen=True)
class Instructions:
    quoted: dict[str, str]
    """By path."""
    listed: list[str]
    """Those for other folders, and those for which there was no room."""


async def instructions_for(context: AgentContext) -> str:
    """A section of the prompt, or nothing."""
    spec, prompt = context.spec, context.prompt
    # A window is counted in tokens, so half as many characters fill about an eighth of it.
    room = (
        min(spec.context_window // 2, _MOST_CHARACTERS) if spec.context_window else _MOST_CHARACTERS
    )
    paths = [
        ref.content or "" if ref.content_ref == PLACES else ref.content_ref
        for ref in prompt.context
    ]
    found = await context.run.step(
        f"{context.scope}/instructions",
        _find,
        Objects(context.run.project, context.site.keep),
        context.site.start.tree,
        spec.program.reads if spec.name else [],
        "\n".join([prompt.objective, *paths]),
        room,
        label="Read the repository's instructions",
    )
    parts = [tagged("rules", text, path, "user_supplied") for path, text in found.quoted.items()]
    if found.listed:
        parts.append(f"Read these where they apply to your work: {', '.join(found.listed)}")
    return "\n".join([_RULE, *parts]) if parts else ""


def _find(objects: Objects, tree: str, reads: list[str], subjects: str, room: int) -> Instructions:
    """`reads` are those that the agent reads itself. `subjects` holds the paths of the task."""
    entries = objects.entries(tree)
    names = [match for path in entries if (match := _NAME.fullmatch(path)) and path.isprintable()]
    names.sort(key=lambda match: (match["folder"].count("/"), match[0] not in reads, match[0]))
    quoted, listed, seen = {}, [], set()
    for match in names:
        path, folder = match[0], match["folder"]
        if _NOT_OURS.search(path):
            continue
        if path not in reads and (match["for_some"] or folder not in subjects):
            listed.append(path)
            continue
        text = _text(objects, entries, path)
        imported = [posixpath.join(folder, name) for name in re.findall(r"^@(\S+)$", text, re.M)]
        if path in reads:
            seen |= {text, *(_text(objects, entries, name) for name in imported)}
        elif not text or text in seen:
            continue
        elif len(text) <= room and "\0" not in text:  # UTF-16 is named, not quoted
            seen.add(text)
            quoted[path], room = text, room - len(text)
        else:
            listed.insert(0, path)
    return Instructions(quoted, listed[:_MOST_LISTED])


def _text(objects: Objects, entries: dict[str, Entry], path: str) -> str:
    """One file is often a link to another, so that every agent finds it."""
    entry = entries.get(posixpath.normpath(path))
    if entry and entry.mode == "120000":
        target = objects.contents([entry.id])[0].decode(errors="replace")
        path = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
        entry = entries.get(path)
    if not entry or not entry.mode.startswith("100") or is_secret_file(path):
        return ""
    text = objects.contents([entry.id])[0].decode("utf-8-sig", "replace")
    return redact_code(text.replace("\r\n", "\n").strip())
