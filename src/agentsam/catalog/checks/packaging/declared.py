"""What a package declares, against what its files import."""

import re
from collections.abc import Callable, Collection, Mapping

from agentsam.catalog.checks.kit.files import line_of
from agentsam.catalog.checks.kit.report import CheckReport
from agentsam.catalog.checks.packaging.imports import Import
from agentsam.catalog.checks.packaging.manifests import Manifest, normal
from agentsam.catalog.checks.packaging.providers import outside_name, providers
from agentsam.contracts.feedback import Severity

_SEVERITY: dict[str, Severity] = {"always": "error", "sometimes": "warning"}


def check_declared(
    report: CheckReport,
    aspect: str,
    manifest: Manifest,
    imports: list[Import],
    installed: Mapping[str, Collection[str]],
    is_shipped: Callable[[str], bool],
) -> set[str]:
    """`imports` leaves out the project's own modules. Returns the dependencies that are used."""
    named = [(name, i) for i in imports if (name := outside_name(manifest.ecosystem, i))]
    for_users = manifest.runtime | manifest.optional
    everything = for_users | manifest.development
    provided = providers(manifest.ecosystem, {name for name, _ in named}, everything, installed)
    problems: dict[tuple[str, Severity, str], list[Import]] = {}
    for name, found in named:
        sources, shipped = provided[name], is_shipped(found.path)
        if found.need not in _SEVERITY or sources & (for_users if shipped else everything):
            continue
        severity = _SEVERITY[found.need] if shipped and manifest.is_complete else "warning"
        kind = "development_only" if sources else "undeclared"
        problems.setdefault((name, severity, kind), []).append(found)
    for (name, severity, kind), (first, *others) in problems.items():
        if severity == "warning" and (name, "error", kind) in problems:
            continue
        how = "does not declare it" if kind == "undeclared" else "has it for development only"
        where = "" if is_shipped(first.path) else " by tests or tools"
        more = f" in {len(others) + 1} places" if others else ""
        message = f"{name} is imported{where}{more}, and {manifest.path} {how}."
        report.add(aspect, severity, f"dependency.{kind}", message, first.path, first.line)
    return set().union(*provided.values())


def check_unused(
    report: CheckReport,
    aspect: str,
    manifest: Manifest,
    manifest_text: str,
    used: set[str],
    sources: Collection[str],
) -> None:
    """One that is named in a string may be loaded or run by that name."""
    scripts = str(manifest.data.get("scripts", ""))
    for package in sorted(manifest.runtime - used) if manifest.is_package else ():
        name = "[-_.]".join(map(re.escape, normal(package).split("-")))
        quoted = re.compile(rf"(?i)[\"'`]{name}(?![\w-])")
        is_named = package in scripts or any(map(quoted.search, sources))
        if not (is_named or package.startswith(("@types/", "types-"))):
            message = f"{package} is declared, and nothing imports or names it."
            line = line_of(manifest_text, package)
            report.add(aspect, "warning", "dependency.unused", message, manifest.path, line)
