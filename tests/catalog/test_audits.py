"""The checks that only read: planted faults are found, and their sound look-alikes are not."""

import json

import pytest

from agentsam.catalog.checks import hygiene
from agentsam.catalog.checks.packaging import dependencies, licences
from tests.catalog.sample import MIT, README, examined, found
from tests.support import write_files

PYPROJECT = """\
[project]
name = "my-tool"
license = "MIT"
dependencies = ["PyYAML>=6", "pillow", "google-cloud-storage", "gunicorn", "agents[openai]"]
[project.optional-dependencies]
fast = ["orjson"]
test = ["pytest"]
"""
PYTHON = {
    "pyproject.toml": PYPROJECT,
    "src/my_tool/__init__.py": "import os, yaml, PIL.Image, agents, openai\nfrom . import core\n",
    "src/my_tool/core.py": """\
from typing import TYPE_CHECKING
from google.cloud import storage
import orjson, my_tool
try:
    import ujson
except ImportError:
    import simplejson
if TYPE_CHECKING:
    import numpy
SERVER = ["gunicorn", "import nothing"]
""",
    "src/my_tool/ui/__init__.py": "",
    "tests/test_core.py": "import pytest, helpers\nfrom tests import helpers\n",
    "tests/helpers.py": "",
    "tests/fixtures/app/pyproject.toml": "broken on purpose",
    "docs/conf.py": "import sphinx\n",
}
NPM = {
    "package.json": json.dumps(
        {
            "name": "tool",
            "version": "1.0.0",
            "dependencies": {"@scope/a": "1", "cli": "1"},
            "devDependencies": {"tape": "1"},
            "scripts": {"start": "cli go"},
        }
    ),
    "tsconfig.json": '{"compilerOptions": {"paths": {"@lib/*": ["./lib/*"]}}} // a comment',
    "lib/a.ts": """\
import fs from "node:fs"; import "path"; import a from "@scope/a/deep"; import b from "@lib/b";
import type { T } from "only-types"; import "#internal"; import "tool/other"; import "./b";
// import x from "commented";
const text = 'require("quoted")';
try { require("optional"); } catch {}
""",
    "test/a.js": "require('tape');",
}


@pytest.mark.parametrize("files", [PYTHON, NPM])
def test_sound_dependencies_raise_no_alarm(files):
    report = examined(dependencies, files)
    assert found(report) == [] and set(report.to_wire()["scores"].values()) == {1}


@pytest.mark.parametrize(
    ("files", "path", "text", "severity", "category"),
    [
        (PYTHON, "src/my_tool/new.py", "import requests", "error", "dependency.undeclared"),
        (
            PYTHON,
            "src/my_tool/new.py",
            "def f(): import requests",
            "warning",
            "dependency.undeclared",
        ),
        (PYTHON, "src/my_tool/new.py", "import pytest", "error", "dependency.development_only"),
        (PYTHON, "src/my_tool/new.py", "from tests import helpers", "error", "boundary.tests"),
        (PYTHON, "src/my_tool/core.py", "from . import ui", "error", "boundary.forbidden"),
        (PYTHON, "tests/test_new.py", "import hypothesis", "warning", "dependency.undeclared"),
        (NPM, "lib/new.js", "export * from 'lodash/fp';", "error", "dependency.undeclared"),
        (NPM, "lib/new.tsx", "import t from 'tape'; <a/>;", "error", "dependency.development_only"),
        (NPM, "lib/new.js", "require('../../other/x');", "error", "boundary.escape"),
    ],
)
def test_a_planted_import_is_found_at_its_line(files, path, text, severity, category):
    old = files.get(path, "\n")
    rule = "src/my_tool/core.py -> src/my_tool/ui"
    report = examined(dependencies, files | {path: old + text}, boundaries=[rule])
    assert found(report) == [(severity, category, path, old.count("\n") + 1)]


def test_an_unused_dependency_is_a_warning_unless_the_audit_is_strict():
    files = PYTHON | {"pyproject.toml": PYPROJECT.replace('"pillow"', '"pillow", "rich"')}
    assert found(examined(dependencies, files)) == [
        ("warning", "dependency.unused", "pyproject.toml", 4)
    ]
    assert examined(dependencies, files, strict=True).fails("declared")


def test_each_package_of_a_monorepo_answers_to_its_own_manifest():
    files = {f"packages/one/{path}": text for path, text in NPM.items()}
    files["packages/two/package.json"] = '{"name": "two", "version": "1.0.0"}'
    files["packages/two/index.js"] = "require('@scope/a');"
    assert found(examined(dependencies, files)) == [
        ("error", "dependency.undeclared", "packages/two/index.js", 1)
    ]


def test_modules_and_licences_are_read_from_the_environment(tmp_path):
    site = ".venv/lib/python3.11/site-packages"
    write_files(
        tmp_path,
        {
            ".venv/pyvenv.cfg": "",
            f"{site}/odd-1.dist-info/METADATA": "Name: odd\n"
            "License-Expression: MIT OR GPL-3.0-only\nRequires-Dist: deep\n",
            f"{site}/odd-1.dist-info/RECORD": "unlike/__init__.py,,\n",
            f"{site}/deep-1.dist-info/METADATA": "Name: deep\n"
            "Classifier: License :: OSI Approved :: GNU General Public License v3 (GPLv3)\n",
        },
    )
    manifest = '[project]\nname = "a"\nlicense = "MIT"\ndependencies = ["odd"]\n'
    files = {"pyproject.toml": manifest, "a.py": "import unlike"}
    assert found(examined(dependencies, files, tmp_path)) == [
        ("warning", "license.risk", "pyproject.toml", None)
    ]
    (refused,) = examined(dependencies, files, tmp_path, deny_licenses=["GPL-3.0-only"]).findings
    assert (refused["severity"], refused["message"][:4]) == ("error", "deep")
    assert (
        "licenses" not in examined(dependencies, files, allow_licenses=["MIT"]).to_wire()["scores"]
    )


@pytest.mark.parametrize(
    ("expression", "usable"),
    [
        ("MIT OR GPL-3.0-only", True),
        ("MIT AND GPL-3.0-only", False),
        ("(ISC OR MIT) AND MIT", True),
    ],
)
def test_a_licence_is_usable_if_some_choice_is(expression, usable):
    assert licences.is_usable(expression, ["mit"], []) is usable


CONFLICT = "<" * 7 + " HEAD\na\n" + "=" * 7 + "\nb\n" + ">" * 7 + " topic\n"
TOKEN = "ghp_" + "q7Zk" * 9
TIDY = {
    "README.md": f"{README}[a](LICENSE) [b](docs/a%20b.md#x) [c](https://x.test/y.md) `[d](e.md)`\n"
    f"```\n{CONFLICT}```\n",
    "docs/a b.md": "Heading\n=======\n",
    "LICENSE": MIT,
    "tsconfig.json": "{} // a comment",
    "tests/data/bad.json": "{",
    "scan.py": f'HEADER = "-----BEGIN RSA PRIVATE KEY-----"\nSAMPLE = """\n{CONFLICT}"""\n',
}


def test_a_tidy_repository_raises_no_alarm():
    assert examined(hygiene, TIDY).findings == []


@pytest.mark.parametrize(
    ("path", "text", "severity", "category"),
    [
        ("config.js", f"\nconst token = '{TOKEN}';", "critical", "secret.committed"),
        ("tests/keys.py", f"\ntoken = '{TOKEN}'", "warning", "secret.committed"),
        ("main.c", f"\n{CONFLICT}", "error", "file.conflict"),
        ("main.py", "\ndef broken(:", "error", "file.syntax"),
        ("old.py", "\nprint 'two'", "warning", "file.syntax"),
        ("settings.json", '\n{"a": }', "error", "file.syntax"),
        ("docs/more.md", "\r\n[gone](../gone.md)", "warning", "docs.broken_link"),
    ],
)
def test_a_planted_fault_is_found_at_its_line(path, text, severity, category):
    report = examined(hygiene, TIDY | {path: text})
    assert found(report) == [(severity, category, path, 2)]
    assert TOKEN not in json.dumps(report.to_wire())
