"""pytest, which reads PYTEST_ADDOPTS however it is started."""

import glob
import posixpath
import re
import shlex
from collections import Counter
from itertools import accumulate

from agentsam.ecosystems.ids import names_of, place_of
from agentsam.ecosystems.model import Case, Hook, Reading, Request, Runner
from agentsam.ecosystems.runners import junit

_END = "agentsam-end-of-reports"
_KEYWORD = re.compile(r"[\w:+.\[\]/-]+")
_MOST_IGNORED = 100  # pytest compares every file with every pattern, slowly
_LINTERS = ("mypy", "ruff", "format", "black", "isort", "FLAKE8", "PYLINT")

# The report goes into a pipe and not a file, so that every pytest which the gate runs adds to it
# and none overwrites another's. BusyBox's sed reads one line ahead, so an empty one comes last.
_BEFORE = f"""\
pipe=$(mktemp -d)/junit.xml && mkfifo "$pipe" && exec 9<>"$pipe" || exit 126
sed '/^{_END}$/q' <&9 >"$report" &
pipe_reader=$!
PYTEST_ADDOPTS="--junitxml='$pipe' -o junit_family=xunit1 --continue-on-collection-errors"
export PYTEST_ADDOPTS"""
# The folder's name as a pattern, to stand between single quotes.
_TOP = r"""top=$(printf %s "$PWD" | sed "s/[[*?]/[&]/g; s/'/'\"'\"'/g")"""
_AFTER = f"""printf '\\n{_END}\\n\\n' >&9; wait $pipe_reader; rm -r "${{pipe%/*}}\""""


def _hook(request: Request) -> Hook:
    before = _BEFORE
    if chosen := [test for test in request.chosen or () if place_of(test).endswith(".py")]:
        options = shlex.quote(shlex.join(["--tb=short", "-k", _keywords(chosen, request)]))
        before += f'\n{_TOP}\nPYTEST_ADDOPTS="$PYTEST_ADDOPTS "{options}'
        for start in _starts_of_others(chosen, request):
            ignored = shlex.quote(shlex.quote(f"{glob.escape(start)}*"))
            before += f"\nPYTEST_ADDOPTS=\"$PYTEST_ADDOPTS --ignore-glob='$top/'\"{ignored}"
    return Hook(before, _AFTER, variables=["PYTEST_ADDOPTS"])


def _starts_of_others(chosen: list[str], request: Request) -> list[str]:
    """A few beginnings of paths, which cover the other files of tests and none of the chosen."""
    # A report names files from pytest's own root, so an id may stand for any file of its name.
    names = {posixpath.basename(place_of(test)) for test in chosen}
    places = {place for place in map(place_of, request.known) if place.endswith(".py")}
    wanted = (p for p in (*map(place_of, chosen), *request.paths) if posixpath.basename(p) in names)
    taken = {start for path in wanted for start in accumulate(path)}
    starts: Counter[str] = Counter()
    for path in sorted(places - taken):
        starts[next(start for start in accumulate(path) if start not in taken)] += 1
    return [start for start, _ in starts.most_common(_MOST_IGNORED)]


def _keywords(chosen: list[str], request: Request) -> str:
    """`-k` needs no plugin, but it matches parts of names, so longer names are ruled out."""
    terms, places = [], set(map(place_of, chosen))
    beside = [other for other in request.known if place_of(other) in places]
    for test in chosen:
        *classes, name = names_of(test) or [""]
        name = name if _KEYWORD.fullmatch(name) else name.partition("[")[0]
        scopes = [place_of(test).rpartition("/")[2], *".".join(classes).split(".")]
        wanted = [word for word in (*scopes, name) if _KEYWORD.fullmatch(word)]
        longer = {
            other.rpartition("::")[2].partition("[")[0]
            for other in beside
            if place_of(other) == place_of(test) and name.lower() in other.lower()
        }
        unwanted = [w for w in sorted(longer) if w.isidentifier() and w.lower() not in test.lower()]
        terms.append(" and ".join([*wanted, *(f"not {word}" for word in unwanted)]) or "py")
    return " or ".join(f"({term})" for term in dict.fromkeys(terms))


def _read(reading: Reading) -> list[Case] | None:
    xml = reading.report.replace(_END.encode(), b"")
    return junit.read_by_file(xml, reading.files.paths, reading.folders)


def is_about_its_file(test: str) -> bool:
    """A doctest or a linter's plugin, which is reported under a file of product code."""
    file, name = place_of(test), test.partition("[")[0].rpartition("::")[2]
    modules = file.removesuffix(".py").split("/")[-2:]
    return file.endswith(".py") and not (name.isidentifier() and name not in (*_LINTERS, *modules))


PYTEST = Runner(
    name="pytest",
    programs=("pytest", "py.test"),
    hook=_hook,
    read=_read,
    noise=r"-+ generated xml file: .*junit\.xml -+",
)
