"""The shell around a gate, which makes each runner report without a change to the command."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agentsam.contracts.acceptance import Command
from agentsam.ecosystems.model import Files, Reading, Request, Runner
from agentsam.ecosystems.runners import junit
from agentsam.ecosystems.runners.shared import wrapper
from agentsam.ecosystems.runners.unittest import count_executed
from agentsam.ecosystems.table import LINTERS, runners_for
from agentsam.exam.commands import Commands
from agentsam.exam.reports import Report

_NAMED = "named.report"
_SCRIPT = """\
exchange=$AGENTSAM_EXCHANGE; gate=$AGENTSAM_GATE; hooks=$exchange/hooks
unset AGENTSAM_EXCHANGE AGENTSAM_GATE AGENTSAM_RUNNER
export AGENTSAM_TOP="$PWD"
chmod +x "$hooks"/bin/* 2>/dev/null && PATH=$hooks/bin:$PATH
{before}
/bin/sh -c "$gate" 9<&-
status=$?
{after}
exit $status
"""
# Under `python -m`, a module of that name which leads the path stands in for the linter.
_SILENT_MODULE = """\
import sys
if __name__ != "__main__":  # the code under test imports it
    import importlib, os
    sys.path[:] = [p for p in sys.path if p != os.path.dirname(__file__)]
    del sys.modules[__name__]
    importlib.import_module(__name__)
"""


@dataclass(frozen=True)
class Narrowing:
    """A run in which only the tests matter, so that linters and type checkers are passed over."""

    chosen: Sequence[str] | None = None
    known: Sequence[str] = ()


class Harness:
    def __init__(
        self, command: Command, commands: Commands, files: Files, narrowing: Narrowing | None
    ) -> None:
        self._command, self._commands, self._files = command, commands, files
        self._runners: list[Runner] = runners_for(files.paths)
        self.files: dict[str, bytes] = {"hooks/bin/.hooks": b""}
        self._before: list[str] = []
        self._after: list[str] = []
        # The ids in a report that the command names are not the runners' own.
        chosen = narrowing.chosen if narrowing and not command.report else None
        request = Request(commands.words, chosen, narrowing.known if narrowing else (), files.paths)
        variables = ["AGENTSAM_TOP", "AGENTSAM_TESTS_ONLY"]
        for runner in self._runners:
            hook = runner.hook(request)
            self._surround(f"{runner.name}.report", hook.before, hook.after)
            self._add_files(hook.files)
            variables += hook.variables
        for path in self._named_reports(commands):
            pattern = path.replace("**/", "*").replace("[", "\\[")
            self._surround(_NAMED, *junit.gather(shlex.quote(f"./{pattern}")))
        if "tox" in commands.words:
            self._pass_through_tox(variables)
        self._before.append(f"export AGENTSAM_TESTS_ONLY={1 if narrowing else ''}")
        if narrowing:
            self._silence(LINTERS.intersection(commands.programs), commands)

    def script(self, first: str = "") -> str:
        before = "\n".join([first, *self._before])
        return _SCRIPT.format(before=before, after="\n".join(self._after))

    @property
    def reports(self) -> list[str]:
        return [_NAMED, *(f"{runner.name}.report" for runner in self._runners)]

    def read(self, collected: Mapping[str, bytes], output: str) -> Report:
        report = Report(executed=count_executed(output))
        report.add(junit.read_by_file(collected.get(_NAMED, b""), self._files.paths))
        if report.tests is None or not self._command.report:
            for runner in self._runners:
                written = collected.get(f"{runner.name}.report", b"")
                folders = self._commands.folders_of(runner.programs)
                report.add(runner.read(Reading(written, output, self._files, folders)))
        return report

    def without_noise(self, output: str) -> str:
        noise = "|".join(runner.noise for runner in self._runners)
        return re.sub(rf"(?m)^(?:{noise})\n", "", output) if noise else output

    def _named_reports(self, commands: Commands) -> list[str]:
        if report := self._command.report:
            return ["/".join(filter(None, (self._command.folder, report.removeprefix("./"))))]
        return sorted(commands.reports)

    def _surround(self, report: str, before: str, after: str) -> None:
        naming = f"report=$exchange/{report}"
        self._before += [naming, before]
        self._after += [naming, after]

    def _add_files(self, files: Mapping[str, str]) -> None:
        self.files |= {f"hooks/{name}": text.encode() for name, text in files.items()}

    def _pass_through_tox(self, variables: list[str]) -> None:
        sections = ("testenv", "env_run_base", "tool.tox.env_run_base")
        added = ";".join(f"{s}.pass_env+={name}" for s in sections for name in set(variables))
        self._before.append(f'export TOX_OVERRIDE="${{TOX_OVERRIDE:+$TOX_OVERRIDE;}}{added}"')

    def _silence(self, linters: frozenset[str], commands: Commands) -> None:
        """A planted fault often offends a linter, which would keep the tests from running."""
        for linter in linters - {"tsc"}:  # it may also be the build
            self._add_files({f"bin/{linter}": wrapper("exit 0")})
            if linter in commands.modules:
                self._add_files({f"silent/{linter}.py": _SILENT_MODULE})
        if linters & commands.modules:
            self._before.append('export PYTHONPATH="$hooks/silent:$PYTHONPATH"')
