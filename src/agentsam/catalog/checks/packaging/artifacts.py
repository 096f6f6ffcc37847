"""What is in a built wheel or tarball, which is what users get."""

import io
import posixpath
import re
import tarfile
import zipfile
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from email import message_from_string
from typing import Any

from agentsam.catalog.checks.kit.files import MAX_TEXT_BYTES, CheckedFiles
from agentsam.catalog.checks.kit.report import CheckContext
from agentsam.catalog.checks.packaging.declared import check_declared
from agentsam.catalog.checks.packaging.imports import PYTHON, SCRIPTS, Import, imports_in
from agentsam.catalog.checks.packaging.manifests import (
    FOR_DEVELOPMENT,
    Manifest,
    extras_of,
    manifests_in,
    names_of,
)
from agentsam.catalog.checks.packaging.providers import outside_name
from agentsam.ecosystems.table import is_test
from agentsam.system.redaction import is_secret_file

_UNUSED_BY_USERS = re.compile(r"^(examples?|docs?|bench\w*|scripts)/|(^|/)\.|\.config\.\w+$")


class BuiltPackage:
    def __init__(self, check: CheckContext, source: Manifest, content: bytes) -> None:
        self.check, self.report, self.source = check, check.report, source
        self.is_wheel = source.ecosystem == "python"
        self.files = CheckedFiles.of(
            dict(_unzipped(content) if self.is_wheel else _untarred(content))
        )
        self.manifest = deepcopy(source)
        if self.is_wheel:
            self._read_metadata()
        else:
            self.manifest = replace(manifests_in(self.files, "")[-1], path=source.path)

    def _read_metadata(self) -> None:
        """The build knows what no reading of setup.py can."""
        (path,) = self.files.named("", r"[^/]+\.dist-info/METADATA")
        facts, manifest = message_from_string(self.files.text(path)), self.manifest
        needs = {
            text: extra[1] if (extra := re.search(r"extra == [\"']([^\"']+)", text)) else None
            for text in facts.get_all("Requires-Dist", [])
        }
        manifest.runtime = names_of(text for text, extra in needs.items() if extra is None)
        manifest.optional = names_of(
            t for t, e in needs.items() if e and not FOR_DEVELOPMENT.fullmatch(e)
        )
        manifest.optional |= extras_of(text for text, extra in needs.items() if extra is None)
        manifest.development |= names_of(needs)
        manifest.name, manifest.version, manifest.is_complete = (
            facts["Name"],
            facts["Version"],
            True,
        )
        classified = any(c.startswith("License ::") for c in facts.get_all("Classifier", []))
        manifest.data = {
            "description": facts["Summary"],
            "license": facts["License-Expression"]
            or facts["License"]
            or classified
            or facts["License-File"],
            "requires-python": facts["Requires-Python"],
            "readme": facts["Description"] or str(facts.get_payload()).strip(),
        }

    def in_source(self, path: str) -> str:
        places = (f"{self.source.folder}{top}{path}" for top in ("", "src/", "lib/"))
        return next((place for place in places if place in self.check.files), path)

    def check_imports(self, installed: Mapping[str, Collection[str]]) -> None:
        code = [p for p in self.files.paths if p.endswith(PYTHON if self.is_wheel else SCRIPTS)]
        used = [p for p in code if not (is_test(p) or _UNUSED_BY_USERS.search(p))]
        imports = [i for path, text in self.files.texts(used) for i in imports_in(path, text)]
        own = {self.manifest.name, *self.check.inputs.get("assume_declared", ())}
        own |= {re.split("[/.]", path)[0] for path in self.files.paths if self.is_wheel}
        outside = [
            replace(found, path=self.in_source(found.path))
            for found in imports
            if outside_name(self.source.ecosystem, found) not in own
        ]
        check_declared(self.report, "imports", self.manifest, outside, installed, lambda _: True)
        for found in (found for found in imports if found.need in ("always", "sometimes")):
            if missing := self._left_out(found):
                message = f"{missing} is imported, but the build leaves it out of the package."
                at = self.in_source(found.path), found.line
                self.report.add("install", "error", "package.missing_file", message, *at)
        self.report.examined["imports"] = (
            f"Read {len(imports)} imports in {len(used)} shipped files"
        )

    def _left_out(self, found: Import) -> str | None:
        """A file of the project that an import means, and that the artifact lacks."""
        here = posixpath.dirname(found.path)
        if self.is_wheel:
            dots = len(found.module) - len(found.module.lstrip("."))
            base = posixpath.join(here, *[".."] * (dots - 1)) if dots else ""
            top = posixpath.normpath(posixpath.join(base, found.module[dots:].replace(".", "/")))
            if not any(path.startswith(f"{top.partition('/')[0]}/") for path in self.files.paths):
                return None
            stems, suffixes = [top, *(f"{top}/{n}" for n in found.names)], [".py", "/__init__.py"]
        elif found.module.startswith("."):
            stems = [posixpath.normpath(posixpath.join(here, found.module))]
            suffixes = ["", ".js", ".json", ".cjs", ".mjs", "/index.js"]
        else:
            return None
        for paths in ([stem + suffix for suffix in suffixes] for stem in stems):
            if not any(path in self.files for path in paths):
                for path in map(self.in_source, paths):
                    if path in self.check.files:
                        return path
        return None

    def check_contents(self) -> None:
        report, at = self.report, self.source.path
        for path in self.files.paths:
            if is_secret_file(path) and not (is_test(path) or path.endswith(".pem")):
                message = f"{path} is in the package, and looks like it holds secrets."
                report.add("build", "error", "package.secret", message, self.in_source(path))
        if self.is_wheel:
            if not any(
                path.endswith((".py", ".so", ".pyi")) or ".data/" in path
                for path in self.files.paths
            ):
                report.add("install", "error", "package.empty", "The wheel holds no code.", at)
            return
        data, exists = self.manifest.data, self._has_entry
        for field in ("main", "module", "types", "typings", "bin", "exports"):
            for target in sorted({t for t in _strings(data.get(field)) if not exists(t)}):
                message = f"`{field}` names {target}, which is not in the tarball."
                report.add("install", "error", "package.missing_file", message, at)

    def _has_entry(self, target: str) -> bool:
        pattern = re.escape(path := posixpath.normpath(target)).replace(r"\*", ".*")
        wanted = re.compile(rf"{pattern}(\.(js|json|node|d\.ts)|/.*)?")
        return path == "." or any(map(wanted.fullmatch, self.files.paths))

    def check_metadata(self) -> None:
        data, at = self.manifest.data, self.source.path
        if self.is_wheel:
            wanted = ["description", "license", "requires-python", "readme"]
            is_typed = any(path.endswith(("py.typed", ".pyi")) for path in self.files.paths)
        else:
            wanted = ["description", "license", "engines"]
            if f"{self.source.folder}.npmignore" not in self.check.files:
                wanted.append("files")
            is_typed = any(re.search(r"\.d\.[cm]?ts$", path) for path in self.files.paths)
        for field in (field for field in wanted if not data.get(field)):
            message = f"The package's metadata has no `{field}`."
            self.report.add("metadata", "warning", "package.metadata", message, at)
        if self.report.strict and not is_typed:
            what = "py.typed" if self.is_wheel else "type declarations"
            self.report.add(
                "metadata", "warning", "package.untyped", f"The package ships no {what}.", at
            )
        self.report.examined["metadata"] = f"Read the metadata of {self.manifest.name}"


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for inner in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _strings(inner)


def _unzipped(content: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.infolist():
            yield (
                member.filename,
                archive.read(member) if member.file_size <= MAX_TEXT_BYTES else b"",
            )


def _untarred(content: bytes) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                data = file.read() if member.size <= MAX_TEXT_BYTES else b""
                yield member.name.partition("/")[2], data
