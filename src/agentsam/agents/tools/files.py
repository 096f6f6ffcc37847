"""Reading, searching and editing the workspace, and running commands in it."""

import asyncio
import os
import posixpath
import re
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

from agentsam.agents.context import AgentContext
from agentsam.agents.tools import edits
from agentsam.agents.tools.masking import unmasked
from agentsam.agents.tools.tool import COUNT, FLAG, TEXT, WORDS, Tool, ToolResult, refused, takes
from agentsam.contracts.errors import AgentsamError, suggestion
from agentsam.runtimes.workspace import Workspace
from agentsam.system.redaction import REDACTED, hidden_in_code, is_secret_file

T = TypeVar("T")
_MAX_HITS = 2000
_MAX_FILE_BYTES = 8 << 20
_PAGE_LINES = 300
_FOOTER_CHARACTERS = 50
_MAX_LINE_CHARACTERS = 300
_COMMAND_SECONDS = 300
_BOM = "\ufeff"


async def read_file(
    context: AgentContext, room: int, path: str, start_line: int = 1, end_line: int = 0
) -> ToolResult:
    """A page ends early rather than lose its middle, so that the next can start where it ended."""
    workspace = await context.files()
    file = await _existing(context, path)
    # Redacted whole, because a page could start in the middle of a key.
    lines = context.redact_code(_plain(_read(file, path))).removesuffix("\n").split("\n")
    start, end = int(start_line), min(int(end_line or start_line + _PAGE_LINES - 1), len(lines))
    if start > end:
        raise refused(f"There are no such lines; {path} has {len(lines)}.")
    sizes = accumulate(len(line) + 1 for line in lines[start:end])
    end = start + sum(size <= room - _FOOTER_CHARACTERS - len(lines[start - 1]) for size in sizes)
    text = "\n".join(lines[start - 1 : end])
    if (start, end) != (1, len(lines)):
        text += f"\n[Lines {start}-{end} of {len(lines)}.]"
    return ToolResult(text, files_read=[os.path.relpath(file, workspace.path.resolve())])


async def list_files(context: AgentContext, path: str = "") -> ToolResult:
    paths = await _ask_snapshot(context.snapshots.paths_under, context.tree, path)
    listing = "".join(f"{found}\n" for found in paths)
    return ToolResult(listing or "No files.", searches=1)


async def search(context: AgentContext, pattern: str, path: str = "") -> ToolResult:
    hits = await _ask_snapshot(context.snapshots.search, context.tree, pattern, path)
    lines = [
        f"{hit.path}:{hit.line}:{context.redact_code(hit.text)[:_MAX_LINE_CHARACTERS]}"
        for hit in hits[:_MAX_HITS]
        if not is_secret_file(hit.path)
    ]
    if len(hits) > _MAX_HITS:
        lines.append(f"[{len(hits) - _MAX_HITS:,} more; narrow the search.]")
    return ToolResult("\n".join(lines) or "No matches.", searches=1)


async def edit_file(
    context: AgentContext, path: str, old: str, new: str, all: bool = False
) -> ToolResult:
    file = await _existing(context, path)
    original = _read(file, path)
    before = context.redact_code(original)
    if old in original and old not in before:  # it quotes a sample key that it wrote itself
        before = original
    # The model sees plain line ends. Its text takes those of the place that it edits.
    old, new = _plain(old), _plain(new)
    if old not in _plain(before):
        old, new = edits.realigned(old, new, _plain(before))
    if old not in before or ("\n" not in old and _uses_crlf(before)):
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    found = before.count(old)
    if found == 0:
        raise refused(f"`old` is not in {path}.{edits.nearest(_plain(old), _plain(before))}")
    if found > 1 and not all:
        raise refused(f"`old` is in {path} {found} times; quote more of it, or set `all`.")
    if old == new:
        raise refused("`old` and `new` are the same, so nothing would change.")
    report = f"Edited {path}{f' in {found} places' if found > 1 else ''}."
    return await _write(context, file, original, before, before.replace(old, new), report)


async def write_file(context: AgentContext, path: str, content: str) -> ToolResult:
    file = _locate(await context.files(), path)
    before = _read(file, path) if file.exists() else ""
    if _uses_crlf(before):
        content = _plain(content).replace("\n", "\r\n")
    if before.startswith(_BOM):
        content = _BOM + content.removeprefix(_BOM)
    return await _write(
        context, file, before, context.redact_code(before), content, f"Wrote {path}."
    )


async def run_command(
    context: AgentContext, command: str, seconds: int = _COMMAND_SECONDS
) -> ToolResult:
    refuse_redactions(command)
    workspace = await context.files_to_change()
    with context.partial_output() as output:
        done = await workspace.run(command, timeout=seconds, on_output=output.add)
    ending = f"Exit status {done.exit_code}."
    if done.timed_out:
        ending = f"Stopped after {seconds} seconds. Use `wait` for long commands."
    text = f"{done.output}\n{ending}".lstrip("\n")
    return ToolResult(
        text, done.exit_code == 0, await context.keep(), left_behind=await context.not_kept()
    )


def refuse_redactions(command: str) -> None:
    if REDACTED in command:
        raise refused(
            f"{REDACTED} stands for text that looks like a secret, and a command cannot use it."
        )


async def _write(
    context: AgentContext, file: Path, before: str, seen: str, after: str, report: str
) -> ToolResult:
    """`after` was made from `seen`, which is `before` with its secrets masked."""
    if seen != before:
        after = unmasked(after, seen, hidden_in_code(before, context.secret_names))
    if after.count(REDACTED) > before.count(REDACTED):
        report += f" {REDACTED} was written as it is; it does not stand for a secret there."
    content = after.encode(errors="surrogateescape")
    await context.files_to_change()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    at_start = partial(_at_start, context, file)
    report += await asyncio.to_thread(edits.breakage, file, _plain(after), at_start)
    tree = await context.keep()
    if tree == context.tree and after != before:
        report += " The file is ignored by git, so it is no part of your result."
        return ToolResult(report, left_behind=await context.not_kept())
    return ToolResult(report, tree=tree)


def _at_start(context: AgentContext, file: Path) -> str:
    path = os.path.relpath(file, context.workspace.path.resolve())
    content = context.snapshots.read(context.site.start.tree, path) or b""
    return _plain(content.decode(errors="surrogateescape"))


async def _existing(context: AgentContext, path: str) -> Path:
    file = _locate(await context.files(), path)
    if not file.exists():
        raise refused(await asyncio.to_thread(_missing, context, path))
    return file


def _missing(context: AgentContext, path: str) -> str:
    paths = context.snapshots.paths(context.tree)
    namesakes = [found for found in paths if posixpath.basename(found) == posixpath.basename(path)]
    hint = f" There is {', '.join(namesakes[:5])}." if namesakes else suggestion(path, paths)
    return f"{path} is missing.{hint}"


def _locate(workspace: Workspace, path: str) -> Path:
    """Excerpts and findings are labelled `path:lines`, and models copy the label whole."""
    file = workspace.resolve(path)
    if file.exists():
        return file
    labelled = workspace.resolve(re.sub(r"(?<=.):\d+(-\d+)?$", "", path))
    return labelled if labelled.is_file() else file


def _read(file: Path, path: str) -> str:
    """Bytes that are not UTF-8 come through an edit unchanged."""
    if not file.is_file():
        raise refused(f"{path} is not a file.")
    if is_secret_file(file.name):
        raise refused(f"{path} is likely to hold secrets, so it is not opened.")
    if file.stat().st_size > _MAX_FILE_BYTES:
        raise refused(f"{path} is larger than {_MAX_FILE_BYTES >> 20} MiB; use a command.")
    content = file.read_bytes()
    if b"\0" in content:
        raise refused(f"{path} is not text.")
    return content.decode(errors="surrogateescape")


def _plain(text: str) -> str:
    return text.removeprefix(_BOM).replace("\r\n", "\n")


def _uses_crlf(text: str) -> bool:
    return text.count("\r\n") * 2 > text.count("\n")


async def _ask_snapshot(question: Callable[..., list[T]], *arguments: str) -> list[T]:
    """A snapshot holds no ignored files, and no link leads out of it."""
    try:
        return await asyncio.to_thread(question, *arguments)
    except AgentsamError as error:  # git's own words say what is wrong with a pattern or a path
        raise refused(error.message) from None


_PATH = {"path": WORDS}
READING = (
    Tool(
        "read_file",
        "Read a file.",
        takes(_PATH, start_line=COUNT, end_line=COUNT),
        read_file,
        fits_itself=True,
    ),
    Tool("list_files", "List the files under a folder.", takes({}, path=TEXT), list_files),
    Tool(
        "search",
        "Find lines by extended regular expression.",
        takes({"pattern": WORDS}, path=TEXT),
        search,
    ),
    Tool(
        "run_command",
        "Run a shell command at the top of the repository.",
        takes({"command": WORDS}, seconds=COUNT),
        run_command,
    ),
)
EDITING = (
    Tool(
        "edit_file",
        "Replace the exact text `old` in a file with `new`.",
        takes(_PATH | {"old": WORDS, "new": TEXT}, all=FLAG),
        edit_file,
    ),
    Tool("write_file", "Create or overwrite a file.", takes(_PATH | {"content": TEXT}), write_file),
)
