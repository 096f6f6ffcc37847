"""Exact and dependency evidence: what a question names, and what is tied to those files."""

import posixpath
import re
from collections.abc import Iterator

from agentsam.knowledge.documents import IMPORTED, SYMBOL
from agentsam.knowledge.generation import Generation
from agentsam.knowledge.languages import language_of
from agentsam.knowledge.names import IN_FOLDER, MANIFEST, MODULE, is_entry_point, module_name
from agentsam.knowledge.terms import symbol_key, terms

MAX_MATCHES = 12
_FAMILIES = {"typescript": "javascript", "tsx": "javascript", "cpp": "c"}


def files_named(generation: Generation, written: str) -> list[int]:
    """The files whose paths agree furthest with one that may be partial, or from another host."""
    parts = posixpath.normpath(written).lower().split("/")
    candidates = generation.files(MODULE + module_name("/".join(parts)))
    if len(parts) == 1 and not candidates:
        return []
    found = _longest_match(parts, {f: generation.paths[f].lower().split("/") for f in candidates})
    exact = generation.file_at(posixpath.normpath(written))
    return found[:MAX_MATCHES] if exact is None else [exact]


def _longest_match(parts: list[str], candidates: dict[int, list[str]]) -> list[int]:
    """Those of which one ends with the other, or which agree in at least two parts."""
    shared = {}
    for file, theirs in candidates.items():
        count = len(posixpath.commonprefix([parts[::-1], theirs[::-1]]))
        if count >= min(2, len(parts), len(theirs)):
            shared[file] = count
    most = max(shared.values(), default=0)
    return [file for file, count in shared.items() if count == most]


def definitions(generation: Generation, name: str) -> list[tuple[int, str, str, int]]:
    """File, spelling, kind and line. A name that is defined all over points nowhere."""
    key = symbol_key(name)
    files = sorted(generation.frequencies(SYMBOL + key))
    files = [file for file in files if generation.roles[file] == "source"] or files
    return [
        (file, spelling, kind, line)
        for file in (files if len(files) <= MAX_MATCHES else ())
        for spelling, kind, line, _ in generation.outline(file).symbols
        if spelling.lower().replace("_", "").replace("$", "") == key
    ]


def resolve_import(generation: Generation, importer: int, target: str) -> list[int]:
    path = generation.paths[importer]
    family, folder = _family(path), posixpath.dirname(path)
    if family == "go":  # a package is a folder
        parts = target.split("/")
        endings = (generation.files(IN_FOLDER + "/".join(parts[at:])) for at in range(len(parts)))
        members: list[int] = next(filter(None, endings), [])
        return [f for f in members if _family(generation.paths[f]) == "go"][:MAX_MATCHES]
    if family in ("javascript", "c"):
        if target.startswith("."):
            target = posixpath.normpath(posixpath.join(folder, target))
        attempts = [_module_parts(target.lstrip("@~/"))]
    else:
        parts = [p for p in re.findall(r"\w+", target) if p not in ("crate", "self", "super")]
        if dots := len(target) - len(target.lstrip(".")):
            above = folder.split("/") if folder else []
            parts = above[: len(above) - dots + 1] + parts
        attempts = [parts, parts[:-1]]  # the last part may be a name inside the module
    for parts in filter(None, attempts):
        ending = "/" + "/".join(parts)
        found = [
            file
            for file, module in _importable(generation, family, parts[-1].lower())
            if module.endswith(ending) and file != importer
        ]
        if len(found) == 1:
            return found
        if found:
            return [
                max(found, key=lambda f: len(posixpath.commonprefix([path, generation.paths[f]])))
            ]
    return []


def _importable(generation: Generation, family: str, name: str) -> list[tuple[int, str]]:
    if (family, name) not in generation.importable:
        generation.importable[family, name] = [
            (file, "/" + "/".join(_module_parts(generation.paths[file])))
            for file in generation.files(MODULE + name)
            if _family(generation.paths[file]) == family
        ]
    return generation.importable[family, name]


def _family(path: str) -> str:
    language = language_of(path)
    return _FAMILIES.get(language, language)


def _module_parts(path: str) -> list[str]:
    *folders, name = path.split("/")
    return folders if is_entry_point(path) else [*folders, name.partition(".")[0]]


def imports_of(generation: Generation, file: int) -> list[int]:
    if file not in generation.resolved_imports:
        targets = generation.outline(file).imports
        found = (other for target in targets for other in resolve_import(generation, file, target))
        generation.resolved_imports[file] = list(dict.fromkeys(found))
    return generation.resolved_imports[file]


def reached_from(generation: Generation, file: int) -> set[int]:
    """What it imports, and what the packages among those export."""
    direct = imports_of(generation, file)
    packages = [other for other in direct if is_entry_point(generation.paths[other])]
    return set(direct).union(*(imports_of(generation, other) for other in packages)) - {file}


def neighbours(
    generation: Generation, file: int, scores: dict[int, float]
) -> Iterator[tuple[int, str]]:
    """Files tied to this one, and how. Of many possible importers, the best scored are checked."""
    path = generation.paths[file]
    name = module_name(path)
    for pattern in ("test_{}", "{}_test", "{}test", "{}tests", "{}_spec", "{}"):
        named = generation.files(MODULE + pattern.format(name.lower().strip("_")))
        for other in named[:MAX_MATCHES]:
            if other != file and generation.roles[other] == "test":
                yield other, f"tests {path}"
    for other in imports_of(generation, file):
        yield other, f"imported by {path}"
    if _family(path) == "go":
        name = posixpath.basename(posixpath.dirname(path))
    for term in terms(name)[-1:]:
        possible = generation.frequencies(IMPORTED + term)
        for other in sorted(possible, key=lambda f: (-scores.get(f, 0), f))[:MAX_MATCHES]:
            targets = (target for target in generation.outline(other).imports if name in target)
            if any(file in resolve_import(generation, other, target) for target in targets):
                yield other, f"{'tests' if generation.roles[other] == 'test' else 'imports'} {path}"
    folder = path
    while folder:
        folder = posixpath.dirname(folder)
        if manifests := generation.files(MANIFEST + folder):
            yield manifests[0], f"the manifest of {path}"
            return
