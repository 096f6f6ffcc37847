"""Finding and reading the catalog's entries. A project's own take the place of the package's."""

from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from agentsam.contracts.acceptance import Rubric
from agentsam.contracts.catalog import Baseline, Cookbook, Fixture, Preset, Skill
from agentsam.contracts.documents import Document
from agentsam.contracts.errors import invalid, suggestion
from agentsam.system.authored_files import MAX_FILE_BYTES, AuthoredFile
from agentsam.system.project import Project

FOLDER = "agentsam-catalog"
GUIDE = "SKILL.md"
KINDS: dict[str, type[Document]] = {
    "cookbook": Cookbook,
    "preset": Preset,
    "skill": Skill,
    "rubric": Rubric,
    "fixture": Fixture,
    "baseline": Baseline,
}
_PACKAGED = Path(__file__).with_name("data")
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class CatalogEntry:
    kind: str
    document: Any
    source: str
    """package, project or candidate."""
    manifest: AuthoredFile
    files: dict[str, str]
    """Their text, by their path under the catalog's folder."""

    @property
    def id(self) -> str:
        return str(self.document.id)

    @property
    def name(self) -> str:
        return f"{self.kind}/{self.id}"

    @property
    def guide(self) -> str:
        return self.files.get(f"skills/{self.id}/{GUIDE}", "")

    def identity(self) -> dict[str, Any]:
        content = "".join(f"{name}\0{text}\0" for name, text in sorted(self.files.items()))
        return {
            "kind": self.kind,
            "id": self.id,
            "version": self.document.version,
            "source": self.source,
            "sha256": sha256(content.encode()).hexdigest(),
        }


def kind_named(word: str) -> str:
    if (kind := word.lower().removesuffix("s")) not in KINDS:
        raise invalid(f"There is no kind {word!r}; there are: {', '.join(KINDS)}.")
    return kind


def read_entry(path: Path, source: str, kind: str | None = None) -> CatalogEntry:
    """`path` is a manifest, or a skill's folder. Without `kind`, the manifest's schema says it."""
    if path.is_dir():
        path = _child(path, *(f"skill{suffix}" for suffix in _SUFFIXES))
    manifest = AuthoredFile.read(path)
    if kind is None:
        kind = "".join(str(manifest.data.get("schema")).split(".")[1:2])
        if kind not in KINDS:
            raise invalid(f"{path} needs a schema, such as agentsam.cookbook.v1.")
    document: Any = manifest.parse(KINDS[kind])
    if not document.id or document.id != Path(document.id).name or document.id.startswith("."):
        raise invalid(f"{manifest.place(('id',))}: an entry needs an id that can name a file.")
    if kind != "skill":
        files = {f"{kind}s/{document.id}{path.suffix.lower()}": manifest.text}
    else:
        files = {
            f"skills/{document.id}/skill{path.suffix.lower()}": manifest.text,
            f"skills/{document.id}/{GUIDE}": _guide(_child(path.parent, GUIDE)),
        }
    return CatalogEntry(kind, document, source, manifest, files)


def _child(folder: Path, *names: str) -> Path:
    found = [path for path in folder.iterdir() if path.name.lower() in map(str.lower, names)]
    if len(found) != 1:
        raise invalid(f"{folder} must hold one {names[0]}, and holds {len(found)}.")
    return found[0]


def _guide(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise invalid(f"{path} is larger than the limit of {MAX_FILE_BYTES:,} bytes.")
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise invalid(f"{path} cannot be read as UTF-8 text: {error}.") from None


@dataclass
class Catalog:
    """Entries are read when they are asked for, so a broken one troubles no other run."""

    project: Project
    candidate: CatalogEntry | None = None
    _read: dict[tuple[str, str], CatalogEntry] = field(default_factory=dict)

    def names(self, kind: str) -> list[str]:
        extra = [self.candidate.id] if self.candidate and self.candidate.kind == kind else []
        return sorted({*self._places(kind), *extra})

    def get(self, kind: str, name: str) -> CatalogEntry:
        if self.candidate and self.candidate.name == f"{kind}/{name}":
            return self.candidate
        if (kind, name) not in self._read:
            self._read[kind, name] = self._load(kind, name)
        return self._read[kind, name]

    def find(self, kind: str, name: str) -> CatalogEntry | None:
        return self.get(kind, name) if name in self.names(kind) else None

    def named(self, reference: str) -> CatalogEntry:
        """KIND/ID, or the first kind that has the id."""
        kind, _, name = reference.rpartition("/")
        if kind:
            return self.get(kind_named(kind), name)
        for kind in KINDS:
            if entry := self.find(kind, name):
                return entry
        known = [name for kind in KINDS for name in self.names(kind)]
        raise invalid(f"The catalog has no {name!r}.{suggestion(name, known)}")

    def _load(self, kind: str, name: str) -> CatalogEntry:
        places = self._places(kind)
        if name not in places:
            hint = suggestion(name, places) or " `agentsam catalog list` shows them."
            raise invalid(f"There is no {kind} {name!r}.{hint}")
        source, (path, *others) = places[name]
        if others:
            raise invalid(f"{path} and {others[0].name} are the same {kind}; keep one.")
        entry = read_entry(path, source, kind)
        if entry.id != name:
            raise invalid(f"{entry.manifest.place(('id',))}: it must be {name!r}, as on disk.")
        return entry

    def _places(self, kind: str) -> dict[str, tuple[str, list[Path]]]:
        places: dict[str, tuple[str, list[Path]]] = {}
        for source, top in (("package", _PACKAGED), ("project", self.project.root / FOLDER)):
            here: dict[str, list[Path]] = {}
            for path in sorted((top / f"{kind}s").glob("[!.]*")):
                if path.is_dir() if kind == "skill" else path.suffix.lower() in _SUFFIXES:
                    here.setdefault(path.name if kind == "skill" else path.stem, []).append(path)
            places |= {name: (source, paths) for name, paths in here.items()}
        return places
