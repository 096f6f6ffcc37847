"""What a driver is told to do for one package."""

import configparser
import re

from agentsam.catalog.checks.kit.files import CheckedFiles
from agentsam.catalog.checks.kit.report import Wire
from agentsam.catalog.checks.packaging.manifests import Manifest

_FOR_TESTS = (r"tests?|testing", r"dev(elop(ment)?)?")
_EXAMPLE = re.compile(r"(?m)^[ \t]*(?:>>> )?(from [A-Za-z_][\w.]* import \w+(?:, *\w+)*)[ \t]*$")
_MAX_EXAMPLES = 30


def python_order(manifest: Manifest, files: CheckedFiles, readme: str, inputs: Wire) -> Wire:
    extras, requires = _test_requirements(manifest, files)
    requires += inputs.get("test_requires", [])
    if "pytest" in inputs.get("test_command", "pytest"):
        requires.append("pytest")
    return {
        # Only where the project does: uv does not read pip's settings, such as a private index.
        "uv": f"{manifest.folder}uv.lock" in files or "uv" in manifest.data.get("tool", {}),
        "extras": extras,
        "requires": requires,
        "test": inputs.get("test_command"),
        "examples": list(dict.fromkeys(_EXAMPLE.findall(readme)))[:_MAX_EXAMPLES],
    }


def _test_requirements(manifest: Manifest, files: CheckedFiles) -> tuple[list[str], list[str]]:
    """The first that exists of: those named for tests, tox's, and those for development."""
    for word in _FOR_TESTS:
        extras = [name for name in manifest.extras if re.fullmatch(word, name)]
        groups = [group for name, group in manifest.groups.items() if re.fullmatch(word, name)]
        pattern = rf"(requirements[/_-]({word})|({word})[/_-]requirements)\.txt"
        lists = [
            path.removeprefix(manifest.folder) for path in files.named(manifest.folder, pattern)
        ]
        requires = [*(item for group in groups for item in group), *(f"-r{path}" for path in lists)]
        if extras or requires or (requires := _from_tox(files.text(f"{manifest.folder}tox.ini"))):
            return extras, requires
    return [], []


def _from_tox(text: str) -> list[str]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(text)
    except configparser.Error:
        return []
    lines = parser.get("testenv", "deps", fallback="").replace("{toxinidir}/", "").splitlines()
    plain = (line.partition("#")[0].strip() for line in lines if not re.search(r"[{]|: ", line))
    return [re.sub(r"^-r\s+", "-r", line) for line in plain if line]


def npm_order(manifest: Manifest, files: CheckedFiles, inputs: Wire) -> Wire:
    data, folder = manifest.data, manifest.folder
    scripts, exports = data.get("scripts", {}), data.get("exports")
    has_tests = "no test specified" not in scripts.get("test", "no test specified")
    is_locked = any(folder + name in files for name in ("package-lock.json", "npm-shrinkwrap.json"))
    needs_install = manifest.runtime or manifest.optional or manifest.development
    has_subpaths = isinstance(exports, dict) and any(key.startswith(".") for key in exports)
    has_entry = bool(exports or data.get("main") or f"{folder}index.js" in files)
    return {
        "name": manifest.name,
        "install": ["npm", "ci" if is_locked else "install"] if needs_install else None,
        "build": "build" in scripts,
        "load": "." in (exports or {}) if has_subpaths else has_entry,
        "test": inputs.get("test_command") or ("npm test" if has_tests else None),
    }
