"""Marks in the product's identity: its names, titles, images and look."""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from agentsam.catalog.brand.policy import Mark
from agentsam.catalog.brand.scan import Scan
from agentsam.catalog.checks.hygiene import README
from agentsam.catalog.checks.kit.files import line_at, line_of, prose
from agentsam.ecosystems.table import is_test

_IMAGES = (".svg", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".ico")
_STYLES = (".css", ".scss", ".sass", ".less", ".html", ".svg")
_IS_EMBLEM = re.compile(r"(?i)logo|icon|badge|brand|wordmark")
_TITLE = re.compile(r"(?im)^# +(.+)|^(.+)\n=+ *$|<h1[^>]*>([^<]+)")
_PAGE_TITLE = re.compile(r"(?i)<title[^>]*>([^<]+)")
_CONNECTS = re.compile(r"(?i)\b(for|with|on|to|from|via|using|and)\b")


def check_naming(scan: Scan) -> None:
    restricted = [mark for mark in scan.policy.foreign if mark.relationship != "licensed"]
    for what, name, path, line in _identities(scan):
        for mark in (mark for mark in restricted if _is_identity(scan, mark, name)):
            message = f"The {what} {name!r} holds {mark.name}, a mark of {mark.owner}."
            scan.report.add("naming", "error", "brand.naming", message, path, line)
    for path in (
        p for p in scan.own_paths if p.lower().endswith(_IMAGES) and not _allowed(scan, p)
    ):
        stem = posixpath.splitext(posixpath.basename(path))[0]
        for mark in (mark for mark in restricted if re.search(mark.pattern(), stem)):
            if _IS_EMBLEM.search(path) or re.fullmatch(mark.pattern(), stem):
                message = f"This looks like the logo of {mark.name}, and has no provenance record."
                scan.report.add("naming", "error", "brand.asset", message, path)
    styles = (p for p in scan.own_paths if p.lower().endswith(_STYLES) and not _allowed(scan, p))
    for path, text in scan.files.texts(styles):
        for mark in restricted:
            if copied := [style for style in mark.style if line_of(text, style)]:
                message = f"This uses the presentation of {mark.name}: {', '.join(copied)}."
                line = line_of(text, copied[0])
                scan.report.add("naming", "warning", "brand.presentation", message, path, line)


def _allowed(scan: Scan, name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in scan.policy.naming.allow)


def _is_identity(scan: Scan, mark: Mark, name: str) -> bool:
    """ "Tool for Acme" and "tool-adapter-acme" state a fact. "Acme Tool" names a product."""
    parted = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    found = re.search(mark.pattern(), name) or re.search(mark.pattern(), parted)
    if not found or _allowed(scan, name):
        return False
    before = found.string[: found.start()]
    words = re.findall(r"[^\W_]+", found.string.lower())
    is_integration = any(word.lower() in words for word in scan.policy.naming.integrations)
    return not (re.search(r"\w", before) and (is_integration or _CONNECTS.search(before)))


def _identities(scan: Scan) -> Iterator[tuple[str, str, str, int | None]]:
    readmes = scan.files.named("", README)
    for manifest in scan.manifests:
        data, text = manifest.data, scan.files.text(manifest.path)
        commands = data.get("bin") or data.get("project", {}).get("scripts") or {}
        names = [("package name", manifest.name), ("display name", data.get("displayName"))]
        names += [("command", name) for name in commands if isinstance(commands, dict)]
        for what, name in names:
            if isinstance(name, str):
                yield what, name, manifest.path, line_of(text, name)
        readmes += scan.files.named(manifest.folder, README)
    for path in (path for path in scan.own_paths if not is_test(path)):
        is_page = posixpath.basename(path).lower() == "index.html"
        if is_page or path in readmes:
            text = scan.files.text(path)
            title = (
                _PAGE_TITLE.search(text) if is_page else _TITLE.search(prose(text, keep_links=True))
            )
            if title:
                words = re.sub(r"\[?!\[.*", "", next(filter(None, title.groups()))).strip()
                yield "title", words, path, line_at(text, title.start())
