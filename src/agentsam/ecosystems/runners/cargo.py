"""`cargo test` and `cargo nextest run`. No variable holds options, so a script wraps cargo."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from functools import cache

from agentsam.ecosystems.ids import place_of
from agentsam.ecosystems.model import Case, Files, Hook, Reading, Request, Runner
from agentsam.ecosystems.runners import libtest, nextest
from agentsam.ecosystems.runners.shared import Locator, wrapper

DOCTEST = "doctest "
_TARGET = re.compile(
    r"(?m)^ *(?:Running (?:unittests )?(\S+\.rs) \(.*/([^/\n]+)-[0-9a-f]+\)|Doc-tests (\S+))"
)
_EXAMPLE = re.compile(r"(\S+) - (.*?) ?\(line \d+\)")
_COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")

# Quiet and verbose output both lack names, and without `--no-fail-fast` one failure hides others.
_SCRIPT = """\
command=
for word; do
  case $word in +* | -*) continue ;; esac
  command=$command$word
  [ "$command" = nextest ] || break
done
case $command in
  test | t | nextestrun | nextestr) ;;
  clippy | fmt) [ -n "$AGENTSAM_TESTS_ONLY" ] || exec "$real" "$@"; exit 0 ;;
  *) exec "$real" "$@" ;;
esac
export CARGO_TERM_QUIET=false CARGO_TERM_VERBOSE=false NEXTEST_STATUS_LEVEL=pass
added=--no-fail-fast; dashes=--; last=${{command#nextest}}
case " $* " in *" --fail-fast "* | *" --max-fail"*) added= ;; esac
for word; do
  shift
  case $word in
    -q | --quiet | -v | -vv | --verbose | --no-fail-fast) continue ;;
    --) dashes= ;;
  esac
  set -- "$@" "$word"
  [ "$word" = "$last" ] || continue
  last=' '
  set -- "$@" $added
  case $command in nextest*) set -- "$@" {nextest_filter} ;; esac
done
case $command in nextest*) exec "$real" "$@" ;; esac
exec "$real" "$@" {filters}"""


def _hook(request: Request) -> Hook:
    names = [t.partition("::")[2] for t in request.chosen or () if place_of(t).endswith(".rs")]
    if not names:
        return Hook(files={"bin/cargo": wrapper(_SCRIPT.format(filters="", nextest_filter=""))})
    filters = [re.sub(rf"^{DOCTEST}|[<\[ ].*", "", name) for name in names]
    if filters == names:
        filters.append("--exact")
    script = _SCRIPT.format(
        filters=f"$dashes {shlex.join(filters)}",
        nextest_filter=shlex.join(["-E", nextest.filter_for(names)]),
    )
    # nextest runs no doctests, and must not fail where only those are chosen.
    return Hook("export NEXTEST_NO_TESTS=pass", files={"bin/cargo": wrapper(script)})


def _read(reading: Reading) -> list[Case] | None:
    output = _COLOUR.sub("", reading.output)
    cases = [*_read_targets(output, reading.files), *_read_nextest(output, reading.files)]
    has_run = _TARGET.search(output) and libtest.SUMMARY.search(output)
    return cases if cases or has_run else None


def _read_targets(output: str, files: Files) -> Iterator[Case]:
    examples: Counter[str] = Counter()
    locator = Locator(files.paths)

    @cache
    def located(file: str, crate: str) -> str:
        return _in_crate(file, crate, files, locator) or locator.find(file) or file

    headings = list(_TARGET.finditer(output))
    for heading, following in zip(headings, [*headings[1:], None], strict=False):
        file, binary, library = heading.groups()
        crate = binary or library
        target = located(file, crate) if file else crate
        printed = output[heading.end() : following.start() if following else None]
        for name, result in libtest.results(nextest.before_its_run(printed)):
            test = f"{target}::{name}"
            if example := _EXAMPLE.fullmatch(name):  # its line moves with every edit
                test = f"{located(example[1], crate)}::{DOCTEST}{example[2]}"
                examples[test] += 1
                test += f"[{examples[test]}]"
            yield Case(test, result)


def _read_nextest(output: str, files: Files) -> Iterator[Case]:
    locator = Locator(files.paths)
    for binary, results in nextest.results(output).items():
        crate, roots = nextest.roots_of(binary)
        found = (_in_crate(root, crate, files, locator) for root in roots)
        target = next(filter(None, found), binary.replace("::", "/"))
        yield from (Case(f"{target}::{name}", result) for name, result in results.items())


def _in_crate(file: str, crate: str, files: Files, locator: Locator) -> str | None:
    """In a workspace every crate has a src/lib.rs."""
    for path in locator.ending_in(file):
        manifest = files.text(posixpath.join(path.removesuffix(file), "Cargo.toml"))
        if re.search(rf'(?m)^name\s*=\s*"{re.escape(crate).replace("_", "[-_]")}"', manifest):
            return path
    return None


CARGO = Runner(
    name="cargo",
    programs=("cargo",),
    hook=_hook,
    read=_read,
    settings=("build.rs",),
    noise=r"test .* \.\.\. ok| +PASS \[.*",
)
