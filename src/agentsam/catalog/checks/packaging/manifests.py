"""What a Python or npm package declares, read without running any of it."""

import ast
import configparser
import json
import re
import tomllib
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agentsam.catalog.checks.kit.files import CheckedFiles

NAMES = ("pyproject.toml", "setup.py", "setup.cfg", "package.json")
REQUIREMENTS = r"(requirements/[^/]+|[^/]*requirements[^/]*)\.(txt|in)"
FOR_DEVELOPMENT = re.compile(r"dev(elop(ment)?)?|tests?|testing|docs?|lint|typing")
_REQUIREMENT = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:$|[\[(<>=!~;@#\\])")


@dataclass
class Manifest:
    ecosystem: str
    path: str
    name: str | None = None
    version: str | None = None
    license: str | None = None
    runtime: set[str] = field(default_factory=set)
    optional: set[str] = field(default_factory=set)
    development: set[str] = field(default_factory=set)
    groups: dict[str, list[str]] = field(default_factory=dict)
    """Python's requirements for development, by the name of their group."""
    extras: list[str] = field(default_factory=list)
    is_package: bool = True
    is_complete: bool = True
    """False where only a build can tell the dependencies."""
    data: dict[str, Any] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return self.path[: self.path.rfind("/") + 1]


class BrokenManifest(Exception):
    def __init__(self, path: str, error: Exception) -> None:
        super().__init__(f"{path} cannot be read: {error}")
        self.path = path


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def names_of(requirements: Iterable[Any]) -> set[str]:
    matches = (_REQUIREMENT.match(text) for text in requirements if isinstance(text, str))
    return {normal(match[1]) for match in matches if match}


def extras_of(requirements: Iterable[str]) -> set[str]:
    """To ask for `agents[openai]` is to ask for openai."""
    lists = (re.match(r"[\w.\s-]+\[(.*?)\]", text) for text in requirements)
    return names_of(name for found in lists if found for name in found[1].split(","))


def is_package(files: CheckedFiles) -> bool:
    try:
        return any(manifest.is_package for manifest in manifests_in(files, ""))
    except BrokenManifest:
        return True


def manifests_in(files: CheckedFiles, folder: str) -> list[Manifest]:
    found = []
    for read, name in ((_python, "pyproject.toml"), (_npm, "package.json")):
        try:
            found.append(read(files, folder))
        except (ValueError, TypeError, AttributeError, configparser.Error) as error:
            is_cfg = isinstance(error, configparser.Error)
            raise BrokenManifest(folder + ("setup.cfg" if is_cfg else name), error) from None
    return [manifest for manifest in found if manifest]


def _npm(files: CheckedFiles, folder: str) -> Manifest | None:
    if (path := f"{folder}package.json") not in files:
        return None
    data = json.loads(files.text(path))
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    return Manifest(
        "npm",
        path,
        texts.get("name"),
        texts.get("version"),
        texts.get("license"),
        runtime=set(data.get("dependencies", ())),
        optional={*data.get("peerDependencies", ()), *data.get("optionalDependencies", ())}
        | set(data.get("peerDependenciesMeta", ())),
        development=set(data.get("devDependencies", ())),
        is_package=bool(data.get("name") and data.get("version")),
        data=data,
    )


def _python(files: CheckedFiles, folder: str) -> Manifest | None:
    data = tomllib.loads(files.text(f"{folder}pyproject.toml"))
    project, tools = data.get("project", {}), data.get("tool", {})
    poetry, setup = tools.get("poetry", {}), _setup(files, folder)
    lists = {path: files.text(path).splitlines() for path in files.named(folder, REQUIREMENTS)}
    if project or poetry:
        path = f"{folder}pyproject.toml"
    elif setup is not None:
        path = next(p for p in (f"{folder}setup.py", f"{folder}setup.cfg") if p in files)
    elif (path := f"{folder}requirements.txt") not in lists:
        return None
    facts = (setup or {}) | poetry | project
    licence = facts.get("license")
    manifest = Manifest(
        "python",
        path,
        facts.get("name"),
        facts["version"] if isinstance(facts.get("version"), str) else None,
        licence.get("text") if isinstance(licence, dict) else licence,
        is_package=path not in lists and tools.get("uv", {}).get("package", True),
        data=data,
    )
    manifest.runtime = names_of(project.get("dependencies", ()))
    manifest.runtime |= names_of((setup or {}).get("install_requires") or ())
    for name, wanted in poetry.get("dependencies", {}).items():
        is_optional = isinstance(wanted, dict) and wanted.get("optional")
        (manifest.optional if is_optional else manifest.runtime).update({normal(name)} - {"python"})
    extras = project.get("optional-dependencies") or (setup or {}).get("extras_require") or {}
    manifest.extras = list(extras)
    for_users = (group for name, group in extras.items() if not FOR_DEVELOPMENT.fullmatch(name))
    manifest.optional |= names_of(item for group in for_users for item in group)
    manifest.optional |= extras_of(project.get("dependencies", ()))
    manifest.groups = dict(_groups(data))
    is_dynamic = "dependencies" in project.get("dynamic", ()) or (
        not project and (setup or {}).get("install_requires", ()) is None
    )
    if is_dynamic or path in lists:
        manifest.runtime |= names_of(lists.get(f"{folder}requirements.txt", ()))
        manifest.is_complete = f"{folder}requirements.txt" in lists
    others = [*lists.values(), *manifest.groups.values(), *extras.values()]
    others.append(data.get("build-system", {}).get("requires", []))
    manifest.development = names_of(item for group in others for item in group)
    return manifest


def _groups(data: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    tools, groups = data.get("tool", {}), data.get("dependency-groups", {})

    def flat(name: str, seen: tuple[str, ...]) -> Iterator[str]:
        for item in groups.get(name, ()) if name not in seen else ():
            yield from (
                [item] if isinstance(item, str) else flat(item["include-group"], (*seen, name))
            )

    for name, group in tools.get("poetry", {}).get("group", {}).items():
        yield name, list(group.get("dependencies", ()))
    yield from tools.get("pdm", {}).get("dev-dependencies", {}).items()
    for tool in ("poetry", "uv"):
        if older := tools.get(tool, {}).get("dev-dependencies"):
            yield "dev", list(older)
    yield from ((name, list(flat(name, ()))) for name in groups)


def _setup(files: CheckedFiles, folder: str) -> dict[str, Any] | None:
    """setuptools' arguments. One that only running setup.py would give is None."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(files.text(f"{folder}setup.cfg"))
    if f"{folder}setup.py" not in files and not parser.has_option("metadata", "name"):
        return None
    facts: dict[str, Any] = dict(parser["metadata"]) if "metadata" in parser else {}
    if ":" in facts.get("version", ""):
        del facts["version"]
    facts["install_requires"] = parser.get("options", "install_requires", fallback="").splitlines()
    if parser.has_section(extras := "options.extras_require"):
        facts["extras_require"] = {key: text.splitlines() for key, text in parser[extras].items()}
    tree = parse_python(files.text(f"{folder}setup.py"))
    if isinstance(tree, SyntaxError):
        return facts | {"install_requires": None}
    assigned = {
        ast.unparse(node.targets[0]): node.value
        for node in tree.body
        if isinstance(node, ast.Assign)
    }
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and ast.unparse(call.func).endswith("setup"):
            for word in call.keywords:
                try:
                    value = ast.literal_eval(assigned.get(ast.unparse(word.value), word.value))
                except (ValueError, TypeError):
                    value = None
                facts |= {word.arg: value} if word.arg else {"install_requires": None}
    return facts


def parse_python(source: str | bytes) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError) as error:
        return SyntaxError(str(error))
