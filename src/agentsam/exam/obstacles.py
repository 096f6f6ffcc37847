"""Causes outside the change that keep a gate from running, and what to set for each."""

import re

from agentsam.ecosystems.model import Files
from agentsam.ecosystems.table import ECOSYSTEMS, LINTERS, matches
from agentsam.exam.reports import Report

_INSTALL = "Install it, or set `setup` under [task] in agentsam.toml."
_SHOW = "If it is installed, put its folder on your PATH, so that the sandbox shows it."
_NO_SUCH_PATH = re.compile(r"(?m): /[^:\n]+: (not found|No such file or directory)$")
_TOOLS = {"pytest", "tox", "nox", "coverage", *LINTERS}
_NO_NETWORK = re.compile(
    r"(?i)could not resolve host|temporary failure in name resolution|network is unreachable"
    r"|\bEAI_AGAIN\b|\bENOTFOUND\b|dial tcp: lookup|UnknownHostException|spurious network error"
    r"|Could not transfer artifact|Could not GET 'http"
)
_NO_SERVICE = re.compile(r"(?i)connection refused|\bECONNREFUSED\b")


def find_obstacle(exit_code: int | None, output: str, report: Report, files: Files) -> str | None:
    """Only where no test passed: otherwise the gate ran, and its failures are judged one by one."""
    if not exit_code or report.named("passed"):
        return None
    if report.tests is None and (exit_code in (126, 127) or re.search(r"\] Error 127\n*$", output)):
        lines = [
            line for line in output.splitlines() if not re.match(r"make|npm (ERR|error)", line)
        ]
        remedy = f"{_INSTALL} {_SHOW}" if _NO_SUCH_PATH.search(output) else _INSTALL
        return f"{' '.join(lines).strip()[-200:].rstrip('.')}. {remedy}"
    if found := _NO_NETWORK.search(output):
        return (
            f"{_line_with(found)}. Fetch what it needs beforehand, or set `network = true` under"
            " [task] in agentsam.toml."
        )
    if not report.named("failed") and (found := _NO_SERVICE.search(output)):
        return (
            f"{_line_with(found)}. Start the service, and set `network = true` under [task] in"
            " agentsam.toml so that the gate can reach it."
        )
    for ecosystem in ECOSYSTEMS:
        missing: dict[str, re.Match[str]] = {}
        for found in re.finditer(ecosystem.missing_module, output):
            missing.setdefault(found[0], found)
        manifests = [p for p in files.paths if matches(p, ecosystem.manifests)] if missing else []
        for found in missing.values():
            if advice := ecosystem.out_of_reach(found[0], files):
                return f"{_line_with(found)}. {advice}"
            if found[1] in _TOOLS or _is_declared(found[1], manifests, files):
                return f"{_line_with(found)}. {_INSTALL}"
    return None


def _line_with(found: re.Match[str]) -> str:
    start = found.string.rfind("\n", 0, found.start()) + 1
    return found.string[start:].partition("\n")[0].removeprefix("E ").strip(" .")[:200]


def _is_declared(module: str, manifests: list[str], files: Files) -> bool:
    """A module that the project does not depend on may be the one that the task is to write."""
    name = re.escape(module).replace("_", "[-_]")
    is_own = re.compile(rf"(^|/){name}(\.\w+$|/)", re.IGNORECASE)
    own_name = re.compile(rf"(?i)\bname[\"']?\s*[=:]\s*[\"']?{name}\b")
    wanted = re.compile(rf"(?im)(^\s*|[\"'])(py(thon-)?)?{name}\s*([\"'<>=~!;\[]|$)")
    texts = [files.text(path) for path in manifests]
    if any(map(is_own.search, files.paths)) or any(map(own_name.search, texts)):
        return False
    return any(map(wanted.search, texts))
