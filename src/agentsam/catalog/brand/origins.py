"""Licences, and where third-party material came from."""

import re
from itertools import groupby

from pathspec import GitIgnoreSpec

from agentsam.catalog.brand.scan import Scan
from agentsam.catalog.checks.kit.files import line_at, line_of
from agentsam.catalog.checks.packaging import licences
from agentsam.catalog.checks.packaging.manifests import Manifest

_HEAD_CHARACTERS = 2000
_COMMENT = r"(?m)^[ \t]*(?:#|//|/\*+!?|\*|--|<!--|;)[ \t]*"
_HEADER = re.compile(_COMMENT + r"SPDX-License-Identifier:[ \t]*(.*?)[ \t]*(?:\*/|-->)?[ \t]*$")
_COPYRIGHT = re.compile(_COMMENT + r"((?i:copyright (?:\(c\)|©|\d{4})|SPDX-FileCopyrightText:).*)")


def check_licensing(scan: Scan) -> None:
    rules, report = scan.policy.licensing, scan.report
    for manifest in (manifest for manifest in scan.manifests if manifest.is_package):
        _check_manifest(scan, manifest)
    texts = scan.files.named("", licences.FILES)
    if rules.project:
        found = {path: licences.identify(scan.files.text(path)) for path in texts}
        wanted = set(map(licences.family, licences.identifiers(rules.project)))
        if not texts:
            message = f"The project is under {rules.project}, and has no licence file."
            report.add("licensing", "error", "license.missing", message)
        elif all(name and name not in wanted for name in found.values()):
            message = f"This is the text of {found[texts[0]]}, and the policy says {rules.project}."
            report.add("licensing", "error", "license.mismatch", message, texts[0], 1)
    needs_header = GitIgnoreSpec.from_lines(rules.headers)
    own = set(scan.own_paths)
    for path, text in scan.files.texts(scan.paths):
        if header := _HEADER.search(text[:_HEAD_CHARACTERS]):
            line = line_at(text, header.start(1))
            expression = _valid(scan, header[1], path, text, header.start(1) if path in own else -1)
            _check_usable(scan, expression, "This file", path, line)
        elif text.strip() and path in own and needs_header.match_file(path):
            message = "The policy asks for an SPDX-License-Identifier line here."
            report.add("licensing", "error", "license.header", message, path, 1)
    for record in scan.policy.provenance.records:
        spec = GitIgnoreSpec.from_lines(record.paths)
        _check_usable(
            scan,
            record.license,
            record.name,
            next(iter(spec.match_files(scan.files.paths)), None),
            None,
        )


def _check_manifest(scan: Scan, manifest: Manifest) -> None:
    wanted, text = scan.policy.licensing.project, scan.files.text(manifest.path)
    given = manifest.license
    if not given or given.startswith(("UNLICENSED", "SEE LICENSE IN")):
        if wanted and not manifest.data.get("private"):
            message = f"{manifest.path} names no SPDX licence, and the policy says {wanted}."
            scan.report.add("licensing", "warning", "license.missing", message, manifest.path)
        return
    field = re.search(rf"""license"?\s*[:=][^\n]*?({re.escape(given)})""", text)
    expression = _valid(scan, given, manifest.path, text, field.start(1) if field else -1)
    line = line_of(text, "license")
    if (
        wanted
        and expression
        and set(licences.identifiers(expression)) != set(licences.identifiers(wanted))
    ):
        message = f"{manifest.path} says {expression}, and the policy says {wanted}."
        scan.report.add("licensing", "error", "license.mismatch", message, manifest.path, line)
    elif not wanted:
        _check_usable(scan, expression, manifest.path, manifest.path, line)


def _valid(scan: Scan, given: str, path: str, text: str, start: int) -> str | None:
    """The expression that is meant. `start` is where it may be corrected, or -1."""
    written = licences.spdx(given)
    if written and (written == given or written.lower() != given.lower()):
        return written
    meant = written or licences.recognised(given)
    advice = f"; write {meant}" if meant else ""
    message = f"{given!r:.100} is not an SPDX expression{advice}."
    line = line_at(text, start) if start >= 0 else line_of(text, given)
    scan.report.add(
        "licensing", "warning" if meant else "error", "license.invalid", message, path, line
    )
    # Whether later versions of a GPL are meant is the owner's to say.
    if meant and start >= 0 and "GPL" not in meant:
        scan.correct(path, text, start, start + len(given), meant)
    return meant


def _check_usable(
    scan: Scan, expression: str | None, what: str, path: str | None, line: int | None
) -> None:
    rules = scan.policy.licensing
    own = licences.identifiers(rules.project) if rules.project and rules.allow else []
    if expression and not licences.is_usable(expression, [*rules.allow, *own], rules.deny):
        message = f"{what} is under {expression}, which the policy does not allow."
        scan.report.add("licensing", "error", "license.risk", message, path, line)


def check_provenance(scan: Scan) -> None:
    rules, report = scan.policy.provenance, scan.report
    unrecorded = [
        p for p in scan.third_party.match_files(scan.paths) if not scan.recorded.match_file(p)
    ]
    for _, group in groupby(map(str, unrecorded), key=lambda path: path.rpartition("/")[0]):
        first, *others = group
        more = f", like {len(others)} more files beside it" if others else ""
        message = f"This is third-party material with no provenance record{more}."
        report.add("provenance", "error", "provenance.unrecorded", message, first)
    for record in rules.records:
        if not any(GitIgnoreSpec.from_lines(record.paths).match_files(scan.files.paths)):
            message = f"The record of {record.name} matches no file."
            report.add("provenance", "warning", "provenance.stale", message)
    code = (path for path in scan.own_paths if not path.lower().endswith((".md", ".rst", ".txt")))
    for path, text in scan.files.texts(code if rules.owners else ()):
        for found in _COPYRIGHT.finditer(text[:_HEAD_CHARACTERS]):
            if not any(owner.lower() in found[1].lower() for owner in rules.owners):
                message = f"Another party's notice has no provenance record: {found[1][:120]}"
                line = line_at(text, found.start(1))
                report.add("provenance", "error", "provenance.unrecorded", message, path, line)
