import json
from pathlib import Path

from agentsam.catalog.checks.kit.files import CheckedFiles
from agentsam.catalog.checks.kit.report import CheckContext
from agentsam.contracts.requests import TaskRequest
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.system.project import Project
from agentsam.trees.snapshots import Start
from agentsam.work.inputs import NodeCall

README = "# Sample\n\nIt adds two numbers together, and does so very well indeed, every time.\n"
MIT = (
    "Permission is hereby granted, free of charge, to any person.\n"
    "The above copyright notice shall be included.\n"
)
APACHE = "Apache License\nVersion 2.0, January 2004\n"
NPM = {
    "name": "sample",
    "version": "1.2.0",
    "description": "Adds.",
    "license": "MIT",
    "main": "index.js",
    "files": ["index.js"],
    "engines": {"node": ">=18"},
    "scripts": {"test": "node --test"},
}


def npm_package(**changes):
    return {
        "package.json": json.dumps(NPM | changes, indent=1),
        "index.js": "exports.add = (a, b) => a + b;\n",
        "test/add.test.js": node_test("add(1, 2) === 3"),
        "README.md": README,
        "LICENSE": MIT,
    }


def node_test(condition):
    return f"require('node:test')('it', () => require('node:assert')(require('..').{condition}));\n"


def as_files(files):
    return CheckedFiles.of({p: c if isinstance(c, bytes) else c.encode() for p, c in files.items()})


def examined(module, files, root=Path("/nowhere"), ignored=(), **inputs):
    """A check's report on files in memory, with no run around it."""
    site = RuntimeSpec("keep", Start("tree", None, list(ignored)), "local")
    inputs = {"package_path": "."} | inputs
    check = CheckContext(
        Project(root), NodeCall(node="n", objective="", inputs=inputs, tree="t", site=site)
    )
    check.files = as_files(files)
    module.examine(check)
    return check.report


def found(report, least="warning"):
    levels = ["info", "warning", "error", "critical"]
    return sorted(
        (f["severity"], f["category"], f["path"], f["line"])
        for f in report.findings
        if levels.index(f["severity"]) >= levels.index(least)
    )


def cook(sample, cookbook=None, objective=None, agent=False, **request):
    """Start a cookbook, with no agent unless asked, and work until nothing is due."""
    request = {"cookbook": cookbook, "objective": objective, "runtime": "local"} | request
    request |= {"model": sample.model_name} if agent else {}
    sample.id = sample.control.start(TaskRequest.model_validate(request))
    return sample.work()


def criteria(receipt):
    return {criterion["id"]: criterion["status"] for criterion in receipt["criteria"]}
