"""`go test`, whose verbose output names every test. `-json` would also change `go list`."""

import json
import posixpath
import re
import shlex
from itertools import chain

from agentsam.ecosystems.ids import names_of
from agentsam.ecosystems.model import Case, Files, Hook, Reading, Request, Result, Runner
from agentsam.ecosystems.runners.shared import any_of

_RESULTS: dict[str, Result] = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}
_TEST = re.compile(r"(?:=== RUN +(\S+)|--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\))$")
_PACKAGE = re.compile(r"(ok |FAIL|\?  ) *\t(\S+)")


def _hook(request: Request) -> Hook:
    # GOFLAGS in the environment would hide those that `go env -w` has stored.
    before = 'export GOFLAGS="$(go env GOFLAGS 2>/dev/null) -v"'
    # gotestsum prints in formats of its own, but can also keep go's events in a file.
    before += ' GOTESTSUM_JSONFILE="$report"'
    if request.chosen is not None:
        tests = [names[0] for names in map(names_of, request.chosen) if names]
        patterns = ("/".join(f"^{any_of([part])}$" for part in test.split("/")) for test in tests)
        flags = shlex.quote(f" -count=1 -vet=off -run={'|'.join(patterns)}")
        before += f"\nGOFLAGS=$GOFLAGS{flags}"
    return Hook(before, variables=["GOFLAGS", "GOTESTSUM_JSONFILE"])


def _read(reading: Reading) -> list[Case] | None:
    modules = _modules(reading.files)
    cases: list[Case] = []
    results: dict[str, Result] = {}
    has_run = False
    for line in _lines(reading.report.decode(errors="replace") or reading.output):
        if test := _TEST.search(line):
            # One that began and never ended was cut off by a panic or an exit.
            results[test[1] or test[3]] = _RESULTS[test[2] or "FAIL"]
        elif package := _PACKAGE.match(line):
            has_run, folder = True, _folder(package[2], modules)
            cases += [Case(f"{folder}::{name}", result) for name, result in results.items()]
            if package[1] == "FAIL" and "failed" not in results.values():
                cases.append(Case(folder, "uncollected"))
            results = {}
    return cases if has_run else None


def _lines(output: str) -> list[str]:
    """Under `-json`, the events of packages that run side by side are put in order again."""
    by_package: dict[str, list[str]] = {}
    for line in output.splitlines(keepends=True):
        try:
            event = json.loads(line) if line.startswith('{"Time":') else {"Output": line}
        except ValueError:
            continue
        package = event.get("Package", "")
        by_package[package] = printed = by_package.pop(package, [])
        printed.append(event.get("Output", ""))
    return "".join(chain(*by_package.values())).splitlines()


def _modules(files: Files) -> dict[str, str]:
    modules = {}
    for path in (path for path in files.paths if posixpath.basename(path) == "go.mod"):
        if found := re.search(r'(?m)^module\s+"?([^\s"]+)', files.text(path)):
            modules[found[1]] = posixpath.dirname(path)
    return modules


def _folder(package: str, modules: dict[str, str]) -> str:
    for module in sorted(modules, key=len, reverse=True):
        if f"{package}/".startswith(f"{module}/"):
            return posixpath.normpath(posixpath.join(modules[module], package[len(module) + 1 :]))
    return "."


GO_TEST = Runner(
    name="go_test",
    programs=("go",),
    hook=_hook,
    read=_read,
    noise=r"=== (RUN|PAUSE|CONT|NAME) .*| *--- (PASS|SKIP): .*",
)
