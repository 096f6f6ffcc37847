"""The dependency audit: declared against used, boundaries and licences, for every package."""

import posixpath
import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from importlib.metadata import Distribution
from pathlib import Path

from pathspec import GitIgnoreSpec

from agentsam.catalog.checks.kit.files import CheckedFiles, folder_of, is_vendored, line_of
from agentsam.catalog.checks.kit.report import CheckContext, workflow
from agentsam.catalog.checks.packaging import installed, licences
from agentsam.catalog.checks.packaging.declared import check_declared, check_unused
from agentsam.catalog.checks.packaging.imports import PYTHON, SCRIPTS, Import, imports_in
from agentsam.catalog.checks.packaging.manifests import (
    NAMES,
    BrokenManifest,
    Manifest,
    manifests_in,
    names_of,
    normal,
)
from agentsam.catalog.checks.packaging.providers import outside_name
from agentsam.contracts.errors import invalid
from agentsam.ecosystems.table import is_test

# Samples bring their own dependencies, and generated code answers to its source.
_NOT_AUDITED = re.compile(
    r"(^|/)(docs?|examples?|samples?|demos?|templates?|fixtures|test[-_]?data|dist|build)/|\.min\.js$"
)
_TOOLING = re.compile(
    r"(^|/)(\.|(scripts?|tools?|bench\w*|ci)/|(setup|noxfile|conftest|tasks|hatch_build)\.py$"
    r"|(gulp|Grunt)file\.|[^/]*\.(conf|config|stories)\.\w+$)"
)
_NAMES_TOOLS = re.compile(r"(^|/)(tox\.ini|[^/]*requirements[^/]*\.(txt|in)|requirements/[^/]+)$")


def examine(check: CheckContext) -> None:
    report, top = check.report, folder_of(check.inputs["package_path"])
    if top and not any(path.startswith(top) for path in check.files.paths):
        raise invalid(f"The repository has no folder {top}.")
    rules = [_rule(text) for text in check.inputs.get("boundaries", ())]
    for name in (*check.inputs.get("allow_licenses", ()), *check.inputs.get("deny_licenses", ())):
        if not licences.spdx(name):
            raise invalid(f"{name!r} is not an SPDX licence identifier.")
    manifests = list(_manifests(check))
    packages = [_Package(check, m, manifests) for m in manifests if m.folder.startswith(top)]
    read = unread = 0
    for package in packages:
        package.check_declared()
        package.check_boundaries(rules)
        counts = package.check_licences()
        read, unread = read + counts[0], unread + counts[1]
    if not packages:
        message = "There is no Python or npm manifest, so no dependency was audited."
        report.add("declared", "info", "dependency.no_manifest", message)
    count = sum(len(package.imports) for package in packages)
    looked_at = f"Read {count} imports under {len(packages)} manifests"
    report.examined = {"declared": looked_at, "boundaries": looked_at}
    if not (unread and (check.inputs.get("allow_licenses") or check.inputs.get("deny_licenses"))):
        report.examined["licenses"] = f"Read the licences of {read} of {read + unread} dependencies"


def _rule(text: str) -> tuple[str, str]:
    source, arrow, target = (part.strip() for part in text.partition("->"))
    if not (source and arrow and target):
        raise invalid(f"A boundary is written FOLDER -> MODULE_OR_FOLDER, not {text!r}.")
    return folder_of(source), target.strip("/")


def _manifests(check: CheckContext) -> Iterator[Manifest]:
    top = folder_of(check.inputs["package_path"])
    folders = {
        path[: path.rfind("/") + 1]
        for path in check.files.paths
        if posixpath.basename(path) in (*NAMES, "requirements.txt") and not is_vendored(path)
    }
    found: list[Manifest] = []
    for folder in sorted(folders):
        inner = folder.removeprefix(top)
        if is_test(inner) or _NOT_AUDITED.search(inner):
            continue
        try:
            here = manifests_in(check.files, folder)
        except BrokenManifest as error:
            check.report.add("declared", "error", "manifest.invalid", f"{error}.", error.path)
            continue
        for manifest in here:
            is_inside = any(_holds(outer, manifest) for outer in found)
            # Inside a package, a bare list or a {"type": "module"} is no package of its own.
            if manifest.is_package or manifest.name or not is_inside:
                found.append(manifest)
                yield manifest


def _holds(outer: Manifest, inner: Manifest) -> bool:
    is_other = outer.ecosystem == inner.ecosystem and outer.folder != inner.folder
    return is_other and inner.folder.startswith(outer.folder)


class _Package:
    """A manifest, and the files to which it is the nearest."""

    def __init__(self, check: CheckContext, manifest: Manifest, every: list[Manifest]) -> None:
        self.check, self.files, self.report = check, check.files, check.report
        self.manifest, self.folder = deepcopy(manifest), manifest.folder
        self.is_python = manifest.ecosystem == "python"
        others = tuple(inner.folder for inner in every if _holds(manifest, inner))
        self.paths = [
            path
            for path in self.files.paths
            if path.startswith(self.folder)
            and not path.startswith(others)
            and not is_vendored(path)
        ]
        src = f"{self.folder}src/"
        inside = (path.removeprefix(src) for path in self.paths if path.startswith(src))
        self.in_src = {re.split(r"[/.]", path)[0] for path in inside}
        self.has_src = any(path.startswith(src) and path.endswith(PYTHON) for path in self.paths)
        code = [path for path in self.paths if path.endswith(PYTHON if self.is_python else SCRIPTS)]
        self.sources = dict(self.files.texts(code))
        self.imports = [i for path, text in self.sources.items() for i in imports_in(path, text)]
        for outer in (outer for outer in every if _holds(outer, manifest)):
            self.manifest.development |= outer.development | outer.runtime
        for _, text in self.files.texts(filter(_NAMES_TOOLS.search, self.paths)):
            self.manifest.development |= names_of(
                line.rpartition(": ")[2] for line in re.sub(r"deps *=", "", text).splitlines()
            )
        is_bundled = manifest.data.get("private") or "build" in manifest.data.get("scripts", ())
        if not self.is_python and is_bundled:  # package-quality reads what the build leaves
            self.manifest.optional |= self.manifest.development

    def is_shipped(self, path: str) -> bool:
        inner = path.removeprefix(self.folder)
        if self.is_python and self.has_src and self.manifest.is_package:
            return inner.startswith("src/") and not is_test(inner)
        is_in_package = (
            self.is_python and f"{self.folder}{inner.split('/')[0]}/__init__.py" in self.files
        )
        is_tooling = _TOOLING.search(inner.split("/")[0] + "/" if is_in_package else inner)
        if is_test(inner) or is_tooling:
            return False
        return self._listed is None or self._listed.match_file(inner) or inner.startswith("src/")

    @cached_property
    def _listed(self) -> GitIgnoreSpec | None:
        data = self.manifest.data
        if self.is_python or not isinstance(data.get("files"), list):
            return None
        patterns = [*data["files"], data.get("main", "index.js")]
        return GitIgnoreSpec.from_lines(str(pattern).removeprefix("./") for pattern in patterns)

    @cached_property
    def _packages(self) -> dict[str, Distribution]:
        root, site = self.check.project.root, self.check.call.site
        places = [root / self.folder / ".venv", *(root / path for path in site.start.ignored)]
        places += [Path(site.virtual_env)] if site.virtual_env else []
        return installed.python_packages(p for p in places if (p / "pyvenv.cfg").is_file())

    @cached_property
    def _own_names(self) -> dict[bool, set[str]]:
        """What shipped files, and what the others, can import from the project itself."""
        names = {self.manifest.name or "", *self.check.inputs.get("assume_declared", ())}
        if not self.is_python:
            return dict.fromkeys((True, False), names | set(self._aliases()))
        found = {
            True: names | {normal(self.manifest.name or "").replace("-", "_")},
            False: set(names),
        }
        for path in self.paths:
            if path.endswith((".py", ".pyi", ".pyx")):
                inner = path.removeprefix(self.folder).removeprefix("src/")
                tops = {
                    re.split(r"[/.]", name)[0] for name in (inner, _from_its_root(self.files, path))
                }
                found[self.is_shipped(path)] |= tops | ({"src"} if self.has_src else set())
        return {True: found[True], False: found[True] | found[False]}

    def _aliases(self) -> Iterator[str]:
        for _, text in self.files.texts(self.files.named(self.folder, r"[jt]sconfig[^/]*\.json")):
            yield from re.findall(r'"([^"*]+?)(?:/\*)?"\s*:\s*\[\s*"', text.partition('"paths"')[2])
            if base := re.search(r'"baseUrl"\s*:\s*"([^"]*)"', text):
                top = posixpath.normpath(self.folder + base[1]).removeprefix(".") + "/"
                inside = (p.removeprefix(top) for p in self.paths if p.startswith(top.lstrip("/")))
                yield from (re.split(r"[/.]", path)[0] for path in inside)

    def _is_own(self, found: Import) -> bool:
        name, own = outside_name(self.manifest.ecosystem, found), self._own_names[False]
        return name is not None and (name in own or name.partition("/")[0] in own)

    def check_declared(self) -> None:
        audited = [
            found
            for found in self.imports
            if not self._is_own(found)
            and found.module.partition("/")[0] not in self._own_names[False]
        ]
        declared = self.manifest.runtime | self.manifest.optional | self.manifest.development
        packages = self._packages if self.is_python else {}
        modules = {
            name: installed.top_modules(packages[name]) for name in declared & packages.keys()
        }
        held = [replace(i, need="optional") if self._is_sample(i.path) else i for i in audited]
        used = check_declared(
            self.report, "declared", self.manifest, held, modules, self.is_shipped
        )
        sources = [text for path, text in self.sources.items() if path != self.manifest.path]
        others = (
            p for p in self.paths if p.endswith((".vue", ".svelte", ".astro", ".css", ".scss"))
        )
        sources += [text for _, text in self.files.texts(others)]
        text = self.files.text(self.manifest.path)
        check_unused(self.report, "declared", self.manifest, text, used, sources)

    def _is_sample(self, path: str) -> bool:
        inner = path.removeprefix(self.folder)
        return bool(_NOT_AUDITED.search(inner)) and not inner.startswith("src/")

    def check_boundaries(self, rules: list[tuple[str, str]]) -> None:
        for found in self.imports:
            target = self._target(found)
            at = found.path, found.line
            for source, banned in rules:
                names = (target, found.module, *(f"{target}/{name}" for name in found.names))
                is_banned = any(re.match(rf"{re.escape(banned)}($|[/.])", name) for name in names)
                if f"{found.path}/".startswith(source) and is_banned:
                    message = f"{found.module} is imported, and {source[:-1]} may not use {banned}."
                    self.report.add("boundaries", "error", "boundary.forbidden", message, *at)
            if not self.is_shipped(found.path) or self._is_sample(found.path) or not target:
                continue
            if not target.startswith(self.folder) or target.startswith("../"):
                if self.manifest.is_package and not self.manifest.data.get("private"):
                    message = (
                        f"{found.module} lies outside the package, which is published without it."
                    )
                    self.report.add("boundaries", "error", "boundary.escape", message, *at)
            elif re.match(r"(tests?|__tests__)($|/)", target.removeprefix(self.folder)):
                message = f"Shipped code imports {found.module}, which belongs to the tests."
                self.report.add("boundaries", "error", "boundary.tests", message, *at)

    def _target(self, found: Import) -> str:
        """The path, less its suffix, of an import from the repository itself."""
        module, here = found.module, posixpath.dirname(found.path)
        if not self.is_python:
            return posixpath.normpath(posixpath.join(here, module)) if module[:1] == "." else ""
        dots = len(module) - len(module.lstrip("."))
        inner = module[dots:].replace(".", "/")
        if dots:
            return posixpath.normpath(posixpath.join(here, *[".."] * (dots - 1), inner))
        top = module.partition(".")[0]
        if top not in self._own_names[False]:
            return ""
        return f"{self.folder}{'src/' if top in self.in_src else ''}{inner}"

    def check_licences(self) -> tuple[int, int]:
        manifest, inputs = self.manifest, self.check.inputs
        allow, deny = inputs.get("allow_licenses", []), inputs.get("deny_licenses", [])
        if self.is_python:
            found = dict(installed.python_licences(manifest, self._packages))
        else:
            found = dict(installed.npm_licences(manifest, self.files, self.check.project.root))
        own = licences.recognised(manifest.license or "")
        is_permissive = own and not licences.STRONG_COPYLEFT.search(own)
        text = self.files.text(manifest.path)
        for name, licence in ((name, licence) for name, licence in found.items() if licence):
            at = manifest.path, line_of(text, name)
            strong = list(filter(licences.STRONG_COPYLEFT.match, licences.identifiers(licence)))
            if not licences.is_usable(licence, allow, deny):
                message = f"{name} is under {licence}, which the audit's lists refuse."
                self.report.add("licenses", "error", "license.refused", message, *at)
            elif is_permissive and not allow and not licences.is_usable(licence, (), strong):
                message = f"{name} is under {licence}, and this project under {own}."
                self.report.add("licenses", "warning", "license.risk", message, *at)
        if unread := [name for name, licence in found.items() if not licence]:
            listed = ", ".join(unread[:8]) + (f" and {len(unread) - 8} more" if unread[8:] else "")
            message = f"No licence could be read for {listed}: not installed, or not stated."
            self.report.add("licenses", "info", "license.unread", message, manifest.path)
        return len(found) - len(unread), len(unread)


def _from_its_root(files: CheckedFiles, path: str) -> str:
    """A Python file's path from the first folder above it that is no package."""
    folder = posixpath.dirname(path)
    while folder and f"{folder}/__init__.py" in files:
        folder = posixpath.dirname(folder)
    return path.removeprefix(f"{folder}/")


check = workflow(examine)
