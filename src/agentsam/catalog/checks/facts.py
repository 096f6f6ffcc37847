"""A project's version and licence as one source states them, for a reduce to compare."""

import json
import re
from collections.abc import Iterator

from agentsam.catalog.checks.kit.files import CheckedFiles, folder_of
from agentsam.catalog.checks.kit.report import CheckContext, workflow
from agentsam.catalog.checks.packaging import licences
from agentsam.catalog.checks.packaging.manifests import BrokenManifest, Manifest, manifests_in
from agentsam.contracts.errors import invalid, suggestion

CHANGELOG = r"(changelog|changes|history|news|releases)(\.(md|rst|txt))?"
_RELEASE = re.compile(
    r"(?im)^(?:#+ *|\*\*)?(?:version |release )?\[?v?"
    r"(\d+\.\d+(?:\.\d+)*(?:-?(?:a|b|rc|alpha|beta)\.?\d+)?)(?![\w.])(.*)"
)
_IN_CODE = re.compile(r"""(?m)^__version__\s*(?::\s*str\s*)?=\s*["']([^"']+)["']\s*(#.*)?$""")
Stated = tuple[str, str, str]
"""A subject, its value, and the file that says so."""


def examine(check: CheckContext) -> None:
    source, folder = check.inputs["source"], folder_of(check.inputs["package_path"])
    if source not in _SOURCES:
        raise invalid(f"There is no source {source!r}.{suggestion(source, _SOURCES)}")
    try:
        manifests = [m for m in manifests_in(check.files, folder) if m.is_package][:1]
    except BrokenManifest:  # the dependency audit reports it
        manifests = []
    stated = list(_SOURCES[source](check.files, folder, manifests))
    check.report.facts["claims"] = [
        {"subject": subject, "value": value, "why": path} for subject, value, path in stated
    ]
    for number, (subject, value, path) in enumerate(stated, 1):
        check.saw(f"{subject}-{number}", "file", True, f"{path} gives the {subject} as {value}")


def _version(text: str) -> str:
    """So that 1.2 and v1.2.0 do not disagree."""
    plain = text.lower().removeprefix("v")
    return f"{plain}.0" if re.fullmatch(r"\d+\.\d+", plain) else plain


def _manifest(files: CheckedFiles, folder: str, manifests: list[Manifest]) -> Iterator[Stated]:
    for manifest in manifests:
        if manifest.version and "dev" not in manifest.version:
            yield "version", _version(manifest.version), manifest.path
        licence = licences.recognised(manifest.license or "")
        if licence and len(licences.identifiers(licence)) == 1:
            yield "licence", licences.family(licence), manifest.path


def _documents(files: CheckedFiles, folder: str, _: list[Manifest]) -> Iterator[Stated]:
    texts = files.named(folder, licences.FILES)
    if len(texts) == 1 and (licence := licences.identify(files.text(texts[0]))):
        yield "licence", licence, texts[0]
    for path, text in files.texts(files.named(folder, CHANGELOG)[:1]):
        releases = [
            found[1]
            for found in _RELEASE.finditer(text)
            if "unreleased" not in text[found.start() : found.end() + 60].lower()
        ]
        if releases:  # some changelogs have the newest last
            ends = releases[0], releases[-1]
            newest = max(ends, key=lambda v: [int(n) for n in re.findall(r"\d+", v)[:3]])
            yield "version", _version(newest), path


def _code(files: CheckedFiles, folder: str, manifests: list[Manifest]) -> Iterator[Stated]:
    for manifest in manifests:
        name = re.sub(r"[-_.]", "[-_.]", re.sub(r"[^\w.-]", "", manifest.name or ""))
        modules = files.named(folder, rf"(src/)?{name}(/(__init__|_*version_*|__about__))?\.py")
        for path, text in files.texts(modules):
            if len(found := _IN_CODE.findall(text)) == 1 and "dev" not in found[0][0]:
                yield "version", _version(found[0][0]), path
        if manifest.ecosystem == "npm" and (lock := f"{folder}package-lock.json") in files:
            try:
                yield "version", _version(json.loads(files.text(lock))["version"]), lock
            except (ValueError, KeyError, TypeError, AttributeError):
                continue


_SOURCES = {"manifest": _manifest, "documents": _documents, "code": _code}
check = workflow(examine)
