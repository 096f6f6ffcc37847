"""package-quality and repo-audit on real packages: as published, and with planted faults.

Prints every finding on the untouched copies, for a reader to check, and how many of the planted
faults were reported in the right category and file. Needs pip, npm and their registries.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

PYTHON = {"itsdangerous==2.2.0": "itsdangerous", "cachetools==8.0.5": "cachetools"}
NPM = {"minimist@1.2.8": "index.js"}
CONFLICT = "<" * 7 + " HEAD\na\n" + "=" * 7 + "\nb\n" + ">" * 7 + " topic\n"
Fault = tuple[str, str | None]
"""A finding's category and its file."""


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout


def fetch(name: str, folder: Path) -> Path:
    folder.mkdir()
    if name in NPM:
        run("npm", "pack", name, cwd=folder)
    else:
        pip = shutil.which("pip3") or "pip"
        run(pip, "download", "--no-deps", "--no-binary", name.partition("=")[0], name, cwd=folder)
    with tarfile.open(next(folder.iterdir())) as archive:
        archive.extractall(folder / "source", filter="data")
    root = next((folder / "source").iterdir())
    if name in NPM:  # npm never publishes this file, and the package's prepack script reads it
        (root / ".gitignore").write_text("node_modules\n.npmignore\n")
    return root


def findings(root: Path, cookbook: str) -> tuple[str, list[dict]]:
    run("git", "init", "-q", cwd=root)
    run("git", "add", "--all", "--force", "--", ".", ":!.agentsam", cwd=root)
    command = [sys.executable, "-m", "agentsam", "run", "start", "--cookbook", cookbook, "--json"]
    work = json.loads(subprocess.run(command, cwd=root, capture_output=True).stdout)["work"]
    assert work["budget"]["modelCalls"] == 0
    own = [feedback for feedback in work["feedback"] if feedback["id"].endswith("/feedback")]
    found = [finding | finding.get("location", {}) for each in own for finding in each["findings"]]
    found += [
        {"severity": "warning", "category": f"conflict.{c['subject']}", "message": str(c["sides"])}
        for c in work["conflicts"]
    ]
    return work["stopReason"], found


def add(root: Path, path: str, text: str) -> str:
    with (root / path).open("a") as file:
        file.write(f"\n{text}\n")
    return path


def edit(root: Path, path: str, pattern: str, new: str) -> str:
    text, count = re.subn(pattern, new, (root / path).read_text(), count=1)
    assert count, f"{path} has no {pattern}"
    (root / path).write_text(text)
    return path


def main_file(name: str) -> str:
    return NPM.get(name) or f"src/{PYTHON[name]}/__init__.py"


def audit_faults(root: Path, name: str) -> Iterator[Fault]:
    main, manifest = main_file(name), "package.json" if name in NPM else "pyproject.toml"
    if name in NPM:
        add(root, main, "require('left-pad'); require('tape'); require('./test/parse');")
        yield "dependency.development_only", main
        edit(root, manifest, r'"main"', '"dependencies": {"chalk": "5"}, "main"')
        edit(root, manifest, r'"version": "', '"version": "9')
    else:
        add(root, main, "import numpy\nimport tests.helpers")
        edit(root, manifest, r"(?m)^requires-python", 'dependencies = ["rich"]\nrequires-python')
        yield "file.syntax", add(root, main.replace("__init__", "broken"), "def broken(:")
        add(root, "CHANGELOG.md", "## 99.0.0")
        edit(root, manifest, r'(?m)^(dynamic = \["version"\]|version = .*)', 'version = "0.5.0"')
    yield from (("dependency.undeclared", main), ("boundary.tests", main))
    yield from (("dependency.unused", manifest), ("conflict.version", None))
    yield "secret.committed", add(root, "deploy.sh", "TOKEN=ghp_" + "q7Zk" * 9)
    yield "file.conflict", add(root, "notes.cfg", CONFLICT)
    yield "file.syntax", add(root, "settings.json", '{"a": }')
    yield "docs.broken_link", add(root, "GUIDE.md", "See [this](missing.md).")


def quality_faults(root: Path, name: str) -> Iterator[Fault]:
    main = main_file(name)
    if name in NPM:
        add(root, main, "function later() { require('left-pad'); require('./extra'); }")
        add(root, "extra.js", "")
        edit(root, "package.json", r'"main"', '"files": ["index.js"], "types": "x.d.ts", "main"')
        yield "package.missing_file", main
        yield "package.missing_file", "package.json"
        add(root, "test/parse.js", "test('planted', function (t) {\n\tt.fail();\n\tt.end();\n});")
        edit(root, "package.json", r'"test": "[^"]*"', '"test": "tape test/*.js"')
        yield "test.failure", "package.json"
    else:
        add(root, main, "def later():\n    import numpy")
        yield "test.failure", add(root, "tests/test_planted.py", "def test_it(): assert False")
        edit(root, "pyproject.toml", r"(?m)^requires-python.*", "")
        yield "package.metadata", "pyproject.toml"
    yield "dependency.undeclared", main
    (readme := next(root.glob("README*"))).write_text("Later.\n")
    yield "docs.readme_empty", readme.name


def load_fault(root: Path, name: str) -> Iterator[Fault]:
    add(root, main_file(name), "require('tape');" if name in NPM else "import pytest")
    if name in NPM:
        edit(root, "package.json", r'"test": "[^"]*",', "")
        yield "test.missing", "package.json"
    yield "package.load", "package.json" if name in NPM else "pyproject.toml"


def build_fault(root: Path, name: str) -> Iterator[Fault]:
    if name in NPM:
        yield (
            "package.build",
            edit(root, "package.json", r'"scripts": \{', r'\g<0>"build": "false",'),
        )
    else:
        yield "package.build", edit(root, "pyproject.toml", r'build-backend = "', r"\g<0>gone.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one package, and the audit alone")
    parser.add_argument("--package", choices=[*PYTHON, *NPM], action="append", help="only this")
    options = parser.parse_args()
    quick, names = options.quick, options.package or [*PYTHON, *NPM]
    plantings = [("repo-audit", audit_faults)]
    plantings += [
        ("package-quality", p) for p in (quality_faults, load_fault, build_fault) if not quick
    ]
    planted = caught = 0
    with tempfile.TemporaryDirectory() as folder:
        for number, name in enumerate(names[: 1 if quick else None]):
            source = fetch(name, Path(folder, str(number)))
            before = set()
            for cookbook in dict(plantings):
                stop, found = findings(
                    shutil.copytree(source, source.with_name(cookbook)), cookbook
                )
                print(f"{name} {cookbook}: {stop}", flush=True)
                for finding in found:
                    print(f"  {finding['severity']} {finding['category']}: {finding['message']}")
                before |= {(f["category"], f["message"]) for f in found}
            for cookbook, plant in plantings:
                root = shutil.copytree(source, source.with_name(plant.__name__))
                faults = list(plant(root, name))
                stop, found = findings(root, cookbook)
                new = [f for f in found if (f["category"], f["message"]) not in before]
                missed = set(faults) - {(f["category"], f.get("path")) for f in new}
                planted, caught = planted + len(faults), caught + len(faults) - len(missed)
                print(f"  {plant.__name__}: {stop}, missed {missed or 'none'}", flush=True)
    print(f"Found {caught} of {planted} planted faults.")


if __name__ == "__main__":
    main()
