"""The files of a tree, as checks read them."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from agentsam.contracts.errors import invalid
from agentsam.system.project import Project
from agentsam.trees.objects import LINK, Objects
from agentsam.trees.survey import survey

MAX_TEXT_BYTES = 2 * 1024 * 1024
_BATCH = 500
_CODE = re.compile(
    r"(?sm)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`+[^`\n]+`+|<!--.*?-->"
    r"|<(script|style|code|pre)\b.*?</\2>"
)
_ADDRESS = re.compile(r"\b\w{2,10}://[^\s)>\"]+|(?<=\]\()[^)\s]+|</?\w[^<>\n]*>")
_VENDORED = re.compile(r"(^|/)(node_modules|_?vendor(ed)?|third[-_]party|site-packages)/")


class CheckedFiles:
    def __init__(self, paths: Iterable[str], read: Callable[[list[str]], list[bytes]]) -> None:
        self.paths = sorted(paths)
        self._known = set(self.paths)
        self._read = read
        self.links: set[str] = set()
        """Symbolic links, which are never read."""

    @staticmethod
    def of_tree(project: Project, keep: str, tree: str) -> "CheckedFiles":
        objects = Objects(project, keep)
        entries = objects.entries(tree)
        blobs = {path: entry.id for path, entry in entries.items() if entry.mode != LINK}
        files = CheckedFiles(blobs, lambda paths: objects.contents(blobs[path] for path in paths))
        files.links = entries.keys() - blobs.keys()
        return files

    @staticmethod
    def on_disk(root: Path) -> "CheckedFiles":
        """Those that a snapshot would hold."""
        found = (p for p in survey(root, ()).files if not (root / p).is_symlink())
        return CheckedFiles(found, lambda paths: [(root / path).read_bytes() for path in paths])

    @staticmethod
    def of(contents: Mapping[str, bytes]) -> "CheckedFiles":
        return CheckedFiles(contents, lambda paths: [contents[path] for path in paths])

    def __contains__(self, path: str) -> bool:
        return path in self._known

    def text(self, path: str) -> str:
        """Empty for a file that is missing, binary or too large."""
        return as_text(self._read([path])[0]) if path in self else ""

    def contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        wanted = list(paths)
        for start in range(0, len(wanted), _BATCH):
            batch = wanted[start : start + _BATCH]
            yield from zip(batch, self._read(batch), strict=True)

    def texts(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        return ((path, as_text(content)) for path, content in self.contents(paths))

    def named(self, folder: str, pattern: str) -> list[str]:
        """The files directly in `folder` whose whole names match, in any letter case."""
        wanted = re.compile(re.escape(folder) + f"(?i:{pattern})")
        return [path for path in self.paths if wanted.fullmatch(path)]


def as_text(content: bytes) -> str:
    if len(content) > MAX_TEXT_BYTES or b"\0" in content[:8000]:
        return ""
    return content.decode("utf-8-sig", "replace").replace("\r\n", "\n")


def prose(text: str, *, keep_links: bool = False) -> str:
    """With code, and addresses, blanked out. Everything else keeps its place."""
    for pattern in (_CODE,) if keep_links else (_CODE, _ADDRESS):
        text = pattern.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)
    return text


def folder_of(given: str) -> str:
    """A folder of the repository as a prefix of paths: empty, or ending in a slash."""
    path = posixpath.normpath(given or ".")
    if path.startswith(("/", "../")) or path == "..":
        raise invalid(f"{given} is not a path inside the repository.")
    return "" if path == "." else f"{path}/"


def is_vendored(path: str) -> bool:
    return bool(_VENDORED.search(path))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def line_of(text: str, word: str) -> int | None:
    found = re.search(rf"(?i)(?<![\w-]){re.escape(word)}(?![\w-])", text)
    return line_at(text, found.start()) if found else None
