"""What `cargo nextest run` prints, and its language for choosing tests."""

import re
from collections.abc import Sequence

from agentsam.ecosystems.model import Result

# Such as "TRY 2 FAIL [   0.063s] (2/5) calc::api tests::adds". Older versions have no "(2/5)".
_STATUS = re.compile(
    r"(?m)^ *(?:TRY \d+ )?([A-Z][A-Z+-]*)(?: [\d/]+)? \[ *[\d.]+s\] +(?:\(.*?\) +)?(\S+) +(\S+)$"
)
_START = re.compile(r"(?m)^ *Starting \d+ tests? across ")
_PASSED = ("PASS", "LEAK", "FLAKY", "SLOW")


def filter_for(names: Sequence[str]) -> str:
    tests = [f"test(={name})" for name in names if re.fullmatch(r"[\w:#]+", name)]
    return " | ".join(tests) or "none()"


def before_its_run(output: str) -> str:
    """It repeats what failing tests printed, which would read as more of `cargo test`."""
    return _START.split(output)[0]


def results(output: str) -> dict[str, dict[str, Result]]:
    """By the id of the test program, and then by name. The last of several tries counts."""
    found: dict[str, dict[str, Result]] = {}
    for status, binary, name in _STATUS.findall(output):
        found.setdefault(binary, {})[name] = "passed" if status in _PASSED else "failed"
    return found


def roots_of(binary: str) -> tuple[str, list[str]]:
    """The package of a test program's id, and the places where Cargo looks for its root file."""
    package, _, target = binary.partition("::")
    if not target:
        return package, ["src/lib.rs"]
    kind, _, name = target.rpartition("/")
    folder = {"bin": "src/bin", "example": "examples", "bench": "benches"}.get(kind, "tests")
    roots = [f"{folder}/{name}.rs", f"{folder}/{name}/main.rs"]
    return package, [*roots, "src/main.rs"] if kind == "bin" else roots
