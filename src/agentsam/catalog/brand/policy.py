"""`agentsam.brand-policy.v1` and the documents that it includes. No mark is built in."""

import json
import posixpath
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field

from agentsam.catalog.checks.kit.files import CheckedFiles
from agentsam.catalog.checks.packaging import licences
from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.documents import Document, Text
from agentsam.contracts.errors import invalid
from agentsam.system.authored_json import parse_json

T = TypeVar("T")
DISCLAIMER = "This is informational, and not legal advice."


def _spdx(expression: str) -> str:
    if not (written := licences.spdx(expression)):
        raise ValueError(f"{expression!r} is not an SPDX licence expression")
    return written


Spdx = Annotated[str, AfterValidator(_spdx)]


class Mark(Document):
    name: Text
    owner: Text
    aliases: list[Text] = []
    relationship: Literal["none", "partner", "licensed", "own"] = "none"
    """A partner may be called one. A licensed or own mark may also be used in names."""
    attribution: str | None = None
    """Words that its owner asks for."""
    misspellings: list[Text] = []
    style: list[Text] = []
    """Colours and typefaces of its presentation, such as #ff9900."""

    def pattern(self) -> str:
        """In any letter case, and with its words joined as in an identifier."""
        names = sorted((self.name, *self.aliases), key=len, reverse=True)
        spelt = "|".join("[-_ .]?".join(map(re.escape, name.split())) for name in names)
        return rf"(?<![^\W_])(?i:{spelt})(?![^\W_])"


class Naming(Document):
    allow: list[Text] = []
    """Names and paths that may hold a mark, as shell patterns."""
    integrations: list[Text] = ["adapter", "connector", "driver", "plugin", "provider", "for"]
    """Words that make a name a statement of what it connects to, unless the mark leads it."""


class Phrase(Document):
    phrase: Text
    replacement: str | None = None
    reason: str = ""


class Claims(Document):
    forbidden: list[Phrase] = []
    allow: list[Text] = []
    """Wordings that were reviewed, and stand."""


class Licensing(Document):
    project: Spdx | None = None
    allow: list[Spdx] = []
    deny: list[Spdx] = []
    headers: list[Text] = []
    """Files that need an SPDX-License-Identifier line, as gitignore patterns."""


class Record(Document):
    name: Text
    paths: Annotated[list[Text], Field(min_length=1)]
    source: Text
    license: Spdx
    attribution: str | None = None


class Provenance(Document):
    owners: list[Text] = []
    """The project's own copyright holders. If given, any other's notice needs a record."""
    third_party: list[Text] = ["vendor/", "_vendor/", "vendored/", "third_party/", "third-party/"]
    records: list[Record] = []


class Part(Document):
    marks: list[Mark] = []
    naming: Naming = Naming()
    claims: Claims = Claims()
    licensing: Licensing = Licensing()
    provenance: Provenance = Provenance()
    metadata: dict[str, Any] = {}


class Policy(Part):
    schema_id: Literal["agentsam.brand-policy.v1"] = Field(
        default="agentsam.brand-policy.v1", alias="schema"
    )
    project: Text
    includes: list[Text] = []
    exclude: list[Text] = []
    notice: Text = "NOTICE.md"

    @property
    def foreign(self) -> list[Mark]:
        return [mark for mark in self.marks if mark.relationship != "own"]


def load(files: CheckedFiles, path: str) -> Policy:
    """With its includes merged in, and its own documents excluded from the scan."""
    path = posixpath.normpath(path)
    if path not in files:
        raise invalid(f"There is no brand policy at {path}; `agentsam brand init` writes one.")
    policy = _read(files, path, Policy)
    merged = {name: getattr(policy, name) for name in policy.model_fields_set}
    own = [path]
    for include in policy.includes:
        own.append(place := posixpath.normpath(posixpath.join(posixpath.dirname(path), include)))
        if place not in files:
            raise invalid(f"{path} includes {include}, which is not in the repository.")
        part = _read(files, place, Part)
        for name in part.model_fields_set - {"metadata"}:
            if name in merged and name != "marks":
                raise invalid(f"{place}: {name} is given in another document too; keep one.")
            merged[name] = (
                merged.get(name, []) + part.marks if name == "marks" else getattr(part, name)
            )
    notice = posixpath.normpath(policy.notice)
    if notice.startswith(("/", "../", ".git/")):
        raise invalid(f"{path}: the notice must be a file of the repository.")
    exclude = [*policy.exclude, *(f"/{place}" for place in own)]
    return policy.model_copy(update=merged | {"exclude": exclude, "notice": notice})


def _read(files: CheckedFiles, path: str, kind: type[T]) -> T:
    if not (text := files.text(path)):
        raise invalid(f"{path} is empty, or is not UTF-8 text.")
    data = parse_json(text.encode(errors="replace"), path)
    return parse_authored(kind, data, lambda at: f"{path}: {dotted(at)}".removesuffix(": "))


def starter(project: str) -> dict[str, str]:
    parts = {name: {name: value} for name, value in Part().to_wire().items() if name != "metadata"}
    includes = [f"./{name}.json" for name in parts]
    policy = {"schema": "agentsam.brand-policy.v1", "project": project, "includes": includes}
    documents = {"policy": policy} | parts
    return {
        f"{name}.json": json.dumps(data, indent=2, ensure_ascii=False) + "\n"
        for name, data in documents.items()
    }
