"""Builds, installs, loads and tests the Python package in this folder. Standard library only."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

_DESCRIBE = """
import importlib.metadata as m, json, re, sys
found = {}
for package in m.distributions():
    files = [str(f) for f in package.files or () if str(f).endswith((".py", ".so", ".pyd"))]
    found[package.metadata["Name"]] = sorted({re.split("[/.]", file)[0] for file in files} - {""})
json.dump(found, open(sys.argv[1], "w"))
"""
_LOAD_SCRIPTS = """
import importlib.metadata as m, sys
for point in m.distribution(sys.argv[1]).entry_points:
    if point.group in ("console_scripts", "gui_scripts") and not point.extras:
        point.load()
"""


class Driver:
    def __init__(self, exchange: Path, scratch: Path) -> None:
        self.exchange, self.scratch = exchange, scratch
        self.order: dict[str, Any] = json.loads((exchange / "order.json").read_text())
        self.uv = self.order["uv"] and shutil.which("uv")
        self.python = str(scratch / "clean" / "bin" / "python")
        self.env = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "VIRTUAL_ENV")}
        self.phases: list[dict[str, Any]] = []

    def run(self, phase: str, label: str, *argv: Any, cwd: Path | None = None) -> bool:
        done = subprocess.run(
            list(map(str, argv)),
            cwd=cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        output = done.stdout[-200_000:].decode(errors="replace")
        self.phases.append(
            {"phase": phase, "label": label, "exitCode": done.returncode, "output": output}
        )
        (self.exchange / "phases.json").write_text(json.dumps(self.phases))
        return done.returncode == 0

    def install(self, phase: str, label: str, *wanted: Any) -> bool:
        if self.uv:
            return self.run(
                phase, label, self.uv, "pip", "install", "--python", self.python, *wanted
            )
        pip = self.scratch / "tools" / "bin" / "python", "-m", "pip", "--python", self.python
        return self.run(phase, label, *pip, "install", "--no-compile", *wanted)

    def build(self) -> Path | None:
        tools, built = self.scratch / "tools", self.scratch / "dist"
        python = tools / "bin" / "python"
        if self.uv:
            command = [self.uv, "build", "--python", sys.executable, "--out-dir", built, "."]
        elif self.run("tools", "python -m venv", sys.executable, "-m", "venv", tools) and self.run(
            "tools", "pip install build", python, "-m", "pip", "install", "build", "pip>=22.3"
        ):
            command = [python, "-I", "-m", "build", "--outdir", built]
        else:
            return None
        if not self.run("build", "Build an sdist, and a wheel from it", *command):
            return None
        wheel = next(built.glob("*.whl"))
        shutil.copy(wheel, self.exchange / "artifact")
        return wheel

    def load(self, wheel: Path) -> None:
        with zipfile.ZipFile(wheel) as archive:
            files = [name for name in archive.namelist() if name.endswith((".py", ".so"))]
        tops = sorted({name.split("/")[0].split(".")[0] for name in files if ".data/" not in name})
        alone = self.python, "-I", "-c"
        for module in filter(str.isidentifier, tops):
            self.run("load", f"import {module}", *alone, f"import {module}", cwd=self.scratch)
        name = wheel.name.split("-")[0]
        self.run("load", "Load its scripts", *alone, _LOAD_SCRIPTS, name, cwd=self.scratch)
        for line in (
            line for line in self.order["examples"] if line.split()[1].split(".")[0] in tops
        ):
            self.run("example", line, *alone, line, cwd=self.scratch)

    def test(self, wheel: Path) -> None:
        order = self.order
        wanted = [f"{wheel}[{','.join(order['extras'])}]"] if order["extras"] else []
        wanted += order["requires"]
        if wanted and not self.install("test-setup", "Install what the tests need", *wanted):
            return
        self.env["VIRTUAL_ENV"] = str(self.scratch / "clean")
        self.env["PATH"] = f"{Path(self.python).parent}{os.pathsep}{self.env['PATH']}"
        # Given on its command line where possible, since tests may run a pytest of their own.
        report = f"--junitxml={self.exchange / 'junit.xml'} -o junit_family=xunit1"
        command = order["test"] or f"python -m pytest -q -p no:cacheprovider {report}"
        self.run("tests", order["test"] or "pytest", "sh", "-c", command)

    def main(self) -> None:
        if not (wheel := self.build()):
            return
        clean = sys.executable, "-m", "venv", "--without-pip", self.scratch / "clean"
        if self.run("tools", "python -m venv", *clean) and self.install(
            "install", "Install the wheel in a new environment", wheel
        ):
            self.load(wheel)
            self.test(wheel)
            self.run(
                "describe", "", self.python, "-I", "-c", _DESCRIBE, self.exchange / "modules.json"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="agentsam-") as folder:
        Driver(Path(sys.argv[1]), Path(folder)).main()
