"""The folder through which one call is given files and gives some back."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agentsam.trees.paths import checked, files_among

MAX_COLLECTED_BYTES = 64 * 1024 * 1024


def put_files(exchange: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        (exchange / checked(name)).parent.mkdir(parents=True, exist_ok=True)
        (exchange / name).write_bytes(content)


def collect_files(exchange: Path, names: Sequence[str]) -> dict[str, bytes]:
    """A link could lead to a file that the command itself may not read."""
    found = {name: exchange / name for name in files_among(exchange, map(checked, names))}
    return {
        name: file.read_bytes()
        for name, file in found.items()
        if not file.is_symlink() and file.stat().st_size <= MAX_COLLECTED_BYTES
    }
