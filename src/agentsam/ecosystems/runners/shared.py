"""What the runners' hooks and readers have in common."""

import json
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from agentsam.ecosystems.model import Case, Reading


def hook_source(name: str) -> str:
    """A program that runs inside a runner, where agentsam is not installed."""
    return (Path(__file__).with_name("hooks") / name).read_text("utf-8")


class Locator:
    """A runner names files from its own root, which may be a subfolder, or by their whole path."""

    def __init__(self, paths: Collection[str], likely_roots: Sequence[str] = ()) -> None:
        self._paths, self._likely_roots = paths, likely_roots

    def find(self, file: str) -> str | None:
        if not file:
            return file
        likely = (posixpath.normpath(posixpath.join(root, file)) for root in self._likely_roots)
        if found := next((path for path in (*likely, file) if path in self._paths), None):
            return found
        if file.startswith("/"):
            parts = file.split("/")
            endings = ("/".join(parts[first:]) for first in range(1, len(parts)))
            return next((ending for ending in endings if ending in self._paths), None)
        return next(iter(self.ending_in(file)), None)

    def ending_in(self, file: str) -> list[str]:
        """The shortest first."""
        namesakes = self._by_name.get(posixpath.basename(file), ())
        found = (path for path in namesakes if f"/{path}".endswith(f"/{file}"))
        return sorted(found, key=lambda path: (len(path), path))

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        for path in self._paths:
            by_name.setdefault(path.rpartition("/")[2], []).append(path)
        return by_name


def any_of(names: Iterable[str]) -> str:
    """A regular expression that Go and JavaScript read alike."""
    return "|".join(re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", name) for name in names)


def wrapper(body: str) -> str:
    """A script for `$hooks/bin`. `$real` is the program that it stands in front of."""
    return f"""\
#!/bin/sh
real=$(IFS=:; for folder in $PATH; do
  file=$folder/${{0##*/}}
  if [ -f "$file" ] && [ -x "$file" ] && ! [ -e "$folder/.hooks" ]; then echo "$file"; break; fi
done)
[ -n "$real" ] || {{ echo "${{0##*/}}: command not found" >&2; exit 127; }}
{body}
"""


def read_lines(reading: Reading) -> Sequence[Case] | None:
    """Our own hooks write a line of JSON for each test, and `{}` when the runner has finished."""
    cases, has_finished, locator = [], False, Locator(reading.files.paths)
    for line in reading.report.splitlines():
        try:
            found = json.loads(line)
            has_finished |= not found
            file = found and locator.find(found["file"].removeprefix("file://"))
            if file and found["result"] in ("passed", "failed", "skipped", "uncollected"):
                cases.append(Case("::".join([file, *found["names"]]), found["result"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            continue  # the end of a line that a dying process wrote
    return cases if cases or has_finished else None
