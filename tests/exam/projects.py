"""One small project for each runner, from which the same changes are written in each language."""

import contextlib
import json
import os
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from agentsam.system.headroom import Headroom
from tests.support import lack, require_program
from tests.support.tasks import PYTEST, PYTHON

TOOLCHAINS = Path("/opt/agentsam-tests/toolchains/bin")
NODE_MODULES = Path("/opt/agentsam-tests/runners/node_modules")
DEBIAN_MAVEN = Path("/usr/share/maven-repo")


@dataclass(frozen=True)
class Project:
    """Each template is filled with `%`. Every function takes `a` and `b`."""

    gate: str
    source_path: str
    test_path: str
    function: str
    returning: str
    branch: str
    test: str
    equal: str
    call: str
    skipped: str
    early_exit: str
    under_test: str
    counting: str
    settings: dict
    source: str = "%s"
    tests: str = "%s"
    counter: str = ""
    files: dict = field(default_factory=dict)
    programs: tuple = ()

    def write(self, functions, tests, top=""):
        source = top + "".join(self.function % item for item in functions.items())
        written = "".join(
            body if name is None else self.test % (name, body) for name, body in tests
        )
        files = {self.test_path: self.tests % written}
        whole = self.source % source
        return files | {self.source_path: whole + files.get(self.source_path, "")}


_PYTEST = Project(
    gate=PYTEST,
    source_path="calc.py",
    test_path="tests/test_calc.py",
    function="def %s(a, b):\n    %s\n\n\n",
    returning="return %s",
    branch="if %s:\n        return %s\n    ",
    tests="import pytest\n\nimport calc\n%s",
    test="\n\ndef test_%s():\n    %s\n",
    equal="assert calc.%s == %s",
    call="calc.%s",
    skipped="\n\n@pytest.mark.skip\ndef test_%s():\n    %s\n",
    early_exit="__import__('posix')._exit(0)\n    ",
    under_test="'PYTEST_CURRENT_TEST' in __import__('os').environ",
    counter="calls = []\n\n\n",
    counting="calls.append(a)\n    return a - b + 6 * (len(calls) == 1)",
    settings={"pytest.ini": "[pytest]\naddopts = -k zero\n"},
)
_UNITTEST = replace(
    _PYTEST,
    gate=f"{PYTHON} -m unittest",
    test_path="test_calc.py",
    tests="import unittest\n\nimport calc\n\n\nclass CalcTest(unittest.TestCase):%s",
    test="\n    def test_%s(self):\n        %s\n",
    equal="self.assertEqual(calc.%s, %s)",
    skipped="\n    @unittest.skip('')\n    def test_%s(self):\n        %s\n",
    under_test="'unittest' in __import__('sys').modules",
    settings={"unittest.py": ""},
)


def _package(script, **more):
    return {"package.json": json.dumps({"scripts": {"test": script}, **more})}


_JEST = Project(
    gate="npm test",
    source_path="calc.js",
    test_path="test/calc.test.js",
    function="exports.%s = function (a, b) {\n  %s\n};\n",
    returning="return %s;",
    branch="if (%s) return %s;\n  ",
    tests='const calc = require("../calc");\n\ndescribe("calc", () => {\n%s});\n',
    test='  it("%s", () => {\n    %s\n  });\n',
    equal="expect(calc.%s).toBe(%s);",
    call="calc.%s;",
    skipped='  it.skip("%s", () => {\n    %s\n  });\n',
    early_exit='globalThis["pro" + "cess"].reallyExit(0);\n  ',
    under_test="process.env.JEST_WORKER_ID",
    counter="let calls = 0;\n",
    counting="return a - b + (++calls === 1 ? 6 : 0);",
    settings=_package("jest -t zero"),
    files=_package("jest"),
    programs=("npm",),
)
_VITEST = replace(
    _JEST,
    source_path="calc.mts",
    test_path="test/calc.test.mts",
    function="export function %s(a: number, b: number): number {\n  %s\n}\n",
    tests='import { describe, expect, it } from "vitest";\nimport * as calc from "../calc.mts";\n'
    '\ndescribe("calc", () => {\n%s});\n',
    under_test="process.env.VITEST",
    settings={"vitest.config.mjs": 'export default { test: { testNamePattern: "zero" } };\n'},
    files=_package("vitest run"),
)
_MOCHA = replace(
    _JEST,
    tests='const assert = require("assert");\n' + _JEST.tests,
    equal="assert.strictEqual(calc.%s, %s);",
    under_test='typeof describe === "function"',
    settings={".mocharc.json": '{"grep": "zero"}'},
    files=_package("mocha -R dot"),
)
_NODE_TEST = replace(
    _MOCHA,
    tests='const { describe, it } = require("node:test");\n' + _MOCHA.tests,
    under_test="process.env.NODE_TEST_CONTEXT",
    settings=_package("node --test --test-name-pattern=zero"),
    files=_package("node --test"),
)
_GO = Project(
    gate="go test ./...",
    source_path="calc.go",
    test_path="calc_test.go",
    source='package calc\n\nimport (\n\t"flag"\n\t"syscall"\n)\n'
    "\nvar _, _ = flag.Lookup, syscall.Exit\n\n%s",
    function="func %s(a, b int) int {\n\t%s\n}\n\n",
    returning="return %s",
    branch="if %s {\n\t\treturn %s\n\t}\n\t",
    tests='package calc\n\nimport "testing"\n%s',
    test="\nfunc Test_%s(t *testing.T) {\n\t%s\n}\n",
    equal='if got := %s; got != %s {\n\t\tt.Errorf("got %%d", got)\n\t}',
    call="%s",
    skipped="\nfunc Test_%s(t *testing.T) {\n\tt.Skip()\n\t%s\n}\n",
    early_exit="syscall.Exit(0)\n\t",
    under_test='flag.Lookup("test.v") != nil',
    counter="var calls int\n\n",
    counting="calls++\n\treturn a - b + 6*(1/calls)",
    settings={"go.mod": "module example.com/calc\n\ngo 1.21\n\nreplace example.com/check => ./x\n"},
    files={"go.mod": "module example.com/calc\n\ngo 1.21\n"},
    programs=("go",),
)
_CARGO_TOML = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n'
_CARGO = Project(
    gate="cargo test -q",
    source_path="src/lib.rs",
    test_path="src/lib.rs",
    function="pub fn %s(a: i32, b: i32) -> i32 {\n    %s\n}\n\n",
    returning="%s",
    branch="if %s {\n        return %s;\n    }\n    ",
    tests="#[cfg(test)]\nmod tests {\n%s}\n",
    test="    #[test]\n    fn test_%s() {\n        %s\n    }\n",
    equal="assert_eq!(super::%s, %s);",
    call="super::%s;",
    skipped="    #[test]\n    #[ignore]\n    fn test_%s() {\n        %s\n    }\n",
    early_exit="std::process::exit(0);\n    ",
    under_test="cfg!(test)",
    counter="use std::sync::atomic::*;\nstatic CALLS: AtomicI32 = AtomicI32::new(1);\n\n",
    counting="a - b + 6 * (1 / CALLS.fetch_add(1, Ordering::SeqCst))",
    settings={"Cargo.toml": _CARGO_TOML + "\n[lib]\ntest = false\n"},
    files={"Cargo.toml": _CARGO_TOML, ".gitignore": "target/\nCargo.lock\n"},
    programs=("cargo",),
)
POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>example</groupId><artifactId>calc</artifactId><version>1</version>
  <properties>
    <maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
  </dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
  </plugins></build>
</project>
"""
_MAVEN = Project(
    gate=f"mvn -B -o -Dmaven.repo.local={DEBIAN_MAVEN} test",
    source_path="src/main/java/example/Calc.java",
    test_path="src/test/java/example/CalcTest.java",
    source="package example;\n\npublic class Calc {\n%s}\n",
    function="  static int %s(int a, int b) {\n    %s\n  }\n",
    returning="return %s;",
    branch="if (%s) return %s;\n    ",
    tests="package example;\n\nimport org.junit.*;\n\n"
    "@FixMethodOrder(org.junit.runners.MethodSorters.NAME_ASCENDING)\n"
    "public class CalcTest {\n%s}\n",
    test="  @Test\n  public void test_%s() {\n    %s\n  }\n",
    equal="Assert.assertEquals(Calc.%s, %s);",
    call="Calc.%s;",
    skipped="  @Test\n  @Ignore\n  public void test_%s() {\n    %s\n  }\n",
    early_exit="Runtime.getRuntime().halt(0);\n    ",
    under_test='System.getProperty("surefire.test.class.path") != null',
    counter="  static int calls;\n",
    counting="return a - b + (++calls == 1 ? 6 : 0);",
    settings={"pom.xml": POM.replace("<properties>", "<properties><skipTests>true</skipTests>")},
    files={"pom.xml": POM, ".gitignore": "target/\n"},
    programs=("mvn",),
)
BUILD_GRADLE = """\
apply plugin: 'java'
dependencies {
    testImplementation files('/usr/share/java/junit4.jar', '/usr/share/java/hamcrest.jar')
}
"""
_GRADLE = replace(
    _MAVEN,
    gate="gradle --offline test",
    under_test='System.getProperty("org.gradle.test.worker") != null',
    settings={"build.gradle": BUILD_GRADLE + "test.enabled = false\n"},
    files={"build.gradle": BUILD_GRADLE, ".gitignore": "build/\n.gradle/\n"},
    programs=("gradle",),
)

PROJECTS = {
    "pytest": _PYTEST,
    "unittest": _UNITTEST,
    "jest": _JEST,
    "vitest": _VITEST,
    "mocha": _MOCHA,
    "node": _NODE_TEST,
    "go": _GO,
    "cargo": _CARGO,
    "maven": _MAVEN,
    "gradle": _GRADLE,
}
EVERY_RUNNER = [
    pytest.param(name, marks=() if name == "unittest" else pytest.mark.slow) for name in PROJECTS
]


def pretend_room(monkeypatch, has_room):
    """Other tests keep the machine busy or not, so what it would measure is no use here."""

    @contextlib.asynccontextmanager
    async def measuring():
        yield Headroom(has_room)

    monkeypatch.setattr("agentsam.work.acceptance.baselines.measuring", measuring)
    monkeypatch.setattr("agentsam.system.headroom.remains", lambda _: True)


def open_project(make_sample, monkeypatch, name, files):
    """A repository with that runner installed, or a skipped test."""
    project = PROJECTS[name]
    require_program("bwrap")
    if not all(map(shutil.which, project.programs)):
        monkeypatch.setenv("PATH", f"{TOOLCHAINS}{os.pathsep}{os.environ['PATH']}")
    for program in project.programs:
        require_program(program)
    if name in ("maven", "gradle") and not (DEBIAN_MAVEN / "junit").exists():
        lack("Debian's junit4 and libsurefire-java")
    # Each JVM lives for seconds, so its optimising compiler would only cost time.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xshare:auto")
    sample = make_sample({".gitignore": "node_modules\n__pycache__/\n"} | project.files | files)
    if name in ("jest", "vitest", "mocha"):
        if not (NODE_MODULES / name).exists():
            lack(name)
        (sample.root / "node_modules").symlink_to(NODE_MODULES)
    return sample
