"""What the runners' hooks and readers have in common."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from agentsam.ecosystems.model import Case, Reading


def hook_source(name: str) -> str:
    """A program that runs inside a runner, where agentsam is not installed."""
    return (Path(__file__).with_name("hooks") / name).read_text("utf-8")


def locate(file: str, paths: Collection[str]) -> str | None:
    """A runner names files from its own root, which may be a subfolder, or by their whole path."""
    if not file or file in paths:
        return file
    if file.startswith("/"):
        parts = file.split("/")
        endings = ("/".join(parts[first:]) for first in range(1, len(parts)))
        return next((ending for ending in endings if ending in paths), None)
    return min((path for path in paths if path.endswith(f"/{file}")), key=len, default=None)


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
    cases, has_finished = [], False
    for line in reading.report.splitlines():
        try:
            found = json.loads(line)
            has_finished |= not found
            file = found and locate(found["file"].removeprefix("file://"), reading.files.paths)
            if file and found["result"] in ("passed", "failed", "skipped", "uncollected"):
                cases.append(Case("::".join([file, *found["names"]]), found["result"]))
        except (ValueError, LookupError, TypeError, AttributeError):
            continue  # the end of a line that a dying process wrote
    return cases if cases or has_finished else None
