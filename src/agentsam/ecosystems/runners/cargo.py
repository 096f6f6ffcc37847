"""`cargo test`. It has no variable for its options, so a script stands in front of it."""

import posixpath
import re
import shlex
from collections import Counter

from agentsam.ecosystems.ids import place_of
from agentsam.ecosystems.model import Case, Files, Hook, Reading, Request, Result, Runner
from agentsam.ecosystems.runners.shared import locate, wrapper

DOCTEST = "doctest "
_RESULTS: dict[str, Result] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
_TARGET = re.compile(r" *Running (?:unittests )?(\S+\.rs) \(.*/([^/]+)-[0-9a-f]+\)")
_DOCTESTS = re.compile(r" *Doc-tests (\S+)")
_TEST = re.compile(
    r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED|ignored)"
)
_EXAMPLE = re.compile(r"(\S+) - (.*?) ?\(line \d+\)")
_COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")

# `-q` would hide the tests' names, and without `--no-fail-fast` one failure hides other targets.
_SCRIPT = """\
case $1 in +*) toolchain=$1; shift ;; *) toolchain= ;; esac
case $1 in
  test | t) ;;
  clippy | fmt) [ -n "$AGENTSAM_TESTS_ONLY" ] || exec "$real" $toolchain "$@"; exit 0 ;;
  *) exec "$real" $toolchain "$@" ;;
esac
shift; dashes=--
for word; do
  shift
  case $word in -q | --quiet | --no-fail-fast) continue ;; --) dashes= ;; esac
  set -- "$@" "$word"
done
exec "$real" $toolchain test --no-fail-fast "$@" {filters}"""


def _hook(request: Request) -> Hook:
    names = [t.partition("::")[2] for t in request.chosen or () if place_of(t).endswith(".rs")]
    filters = [re.sub(rf"^{DOCTEST}|[<\[ ].*", "", name) for name in names]
    if filters == names:
        filters.append("--exact")
    script = _SCRIPT.format(filters=f"$dashes {shlex.join(filters)}" if names else "")
    return Hook(files={"bin/cargo": wrapper(script)})


def _read(reading: Reading) -> list[Case] | None:
    cases: list[Case] = []
    examples: Counter[str] = Counter()
    target = crate = ""
    for line in _COLOUR.sub("", reading.output).splitlines():
        if found := _TARGET.match(line):
            crate, target = found[2], _locate(found[1], found[2], reading.files)
        elif found := _DOCTESTS.match(line):
            crate = target = found[1]
        elif target and (found := _TEST.match(line)):
            name = f"{target}::{found[1]}"
            if example := _EXAMPLE.fullmatch(found[1]):  # its line moves with every edit
                name = f"{_locate(example[1], crate, reading.files)}::{DOCTEST}{example[2]}"
                examples[name] += 1
                name += f"[{examples[name]}]"
            cases.append(Case(name, _RESULTS[found[2]]))
    return cases if cases or (target and "test result: " in reading.output) else None


def _locate(file: str, crate: str, files: Files) -> str:
    """In a workspace every crate has a src/lib.rs."""
    for path in (path for path in files.paths if f"/{path}".endswith(f"/{file}")):
        manifest = files.text(posixpath.join(path.removesuffix(file), "Cargo.toml"))
        if re.search(rf'(?m)^name\s*=\s*"{re.escape(crate).replace("_", "[-_]")}"', manifest):
            return path
    return locate(file, files.paths) or file


CARGO = Runner(
    name="cargo",
    programs=("cargo",),
    hook=_hook,
    read=_read,
    settings=("build.rs",),
    noise=r"test .* \.\.\. ok",
)
