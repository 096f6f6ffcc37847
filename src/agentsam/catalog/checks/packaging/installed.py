"""What is known of installed dependencies, from their metadata. None of their code runs."""

import json
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from agentsam.catalog.checks.kit.files import CheckedFiles
from agentsam.catalog.checks.packaging import licences
from agentsam.catalog.checks.packaging.manifests import Manifest, names_of, normal


def python_packages(environments: Iterable[Path]) -> dict[str, Distribution]:
    folders = [str(f) for top in environments for f in top.glob("lib/python*/site-packages")]
    found = reversed(list(distributions(path=folders)))
    return {normal(name): package for package in found if (name := package.metadata["Name"])}


def top_modules(package: Distribution) -> set[str]:
    files = (line.partition(",")[0] for line in (package.read_text("RECORD") or "").splitlines())
    tops = (re.split(r"[/.]", file)[0] for file in files if file.endswith((".py", ".so", ".pyd")))
    return {top for top in tops if top.isidentifier() and not top.startswith("__editable__")}


def python_licences(
    manifest: Manifest, packages: dict[str, Distribution]
) -> Iterator[tuple[str, str | None]]:
    """Of the runtime dependencies and theirs. None where it cannot be read."""
    pending, seen = sorted(manifest.runtime), set(manifest.runtime)
    while pending:
        if (package := packages.get(name := pending.pop(0))) is None:
            yield name, None
            continue
        facts = package.metadata
        classified = [
            c.rpartition("::")[2] for c in facts.get_all("Classifier", []) if "License ::" in c
        ]
        given = [*facts.get_all("License-Expression", []), *facts.get_all("License", [])]
        named = (licences.recognised(text) for text in (*given, *classified) if len(text) < 200)
        texts = (
            f.read_text()
            for f in package.files or ()
            if re.fullmatch(f"(?i){licences.FILES}", f.name) and ".dist-info" in str(f)
        )
        yield (
            name,
            next(filter(None, named), None)
            or next(filter(None, map(licences.identify, texts)), None),
        )
        needs = names_of(r for r in package.requires or () if "extra" not in r.partition(";")[2])
        pending += sorted((needs - seen) & packages.keys())
        seen |= needs


def npm_licences(
    manifest: Manifest, files: CheckedFiles, root: Path
) -> Iterator[tuple[str, str | None]]:
    try:
        locked = json.loads(files.text(f"{manifest.folder}package-lock.json"))["packages"]
    except (ValueError, KeyError, TypeError):
        locked = {}
    given = {
        place.rpartition("node_modules/")[2]: facts.get("license")
        for place, facts in locked.items()
        if "node_modules/" in place and not (facts.get("dev") or facts.get("link"))
    }
    pending = sorted({*manifest.runtime, *given})
    seen = set(pending)
    while pending:
        name = pending.pop(0)
        licence = given.get(name)
        for folder in () if licence else (root / manifest.folder, root):
            try:
                facts = json.loads((folder / "node_modules" / name / "package.json").read_bytes())
            except (OSError, ValueError):
                continue
            licence, needs = facts.get("license"), set(facts.get("dependencies", ()))
            pending += sorted(needs - seen)
            seen |= needs
            break
        yield name, licences.recognised(licence) if isinstance(licence, str) else None
