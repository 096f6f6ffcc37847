import json

import pytest

from agentsam import AgentsamError
from agentsam.contracts.requests import TaskRequest
from tests.catalog.sample import MIT, README, cook, criteria, npm_package
from tests.support import git, lack, require_program, write_files
from tests.support.tasks import FIXED, IS_FIXED, categories, review, shell, write


def plan(*parts, **more):
    nodes = [
        {"id": id, "kind": "code", "objective": f"Do {id}", "dependsOn": needs}
        for id, *needs in parts
    ]
    return json.dumps({"nodes": nodes, **more})


@pytest.mark.slow
def test_a_decomposed_task_runs_its_parts_and_is_held_to_its_gates(make_sample):
    sample = make_sample()
    sample.model.write(plan(["a", "b"], ["b", "a"]), scope="/plan0")
    sample.model.write(plan(["a"], ["b"], ["c", "a", "b"]), scope="/plan1", when="cycle")
    sample.model.write(write("a.txt", "a"), "Wrote a.", scope="--a/")
    sample.model.write(write("b.txt", "b"), scope="--b/")
    sample.model.write(shell("cat a.txt b.txt > c.txt"), scope="--c/", when="Wrote a.")
    sample.model.write(write("calc.py", FIXED), scope="work/r1")

    receipt = cook(sample, "task-decompose", "Do it all", agent=True, gates=[IS_FIXED])

    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 1)
    assert git(sample.root, "show", f"{receipt['result']['branch']}:c.txt") == "ab"
    assert {"Do a", "Do b", "Do c"} <= {line["label"] for line in receipt["nodes"].values()}


@pytest.mark.parametrize(
    "answer",
    [
        plan(["a"], acceptance={"criteria": []}),
        json.dumps(
            {"nodes": [json.loads(plan(["a"]))["nodes"][0] | {"acceptance": {"allowEdit": ["*"]}}]}
        ),
        plan(["a"], budget={"maxModelCalls": 1000}),
    ],
)
def test_a_plan_that_speaks_of_gates_or_budgets_runs_nothing(make_sample, answer):
    sample = make_sample()
    sample.model.write(answer, scope="/plan")
    receipt = cook(sample, "task-decompose", "Do it", agent=True, gates=[IS_FIXED])
    assert "does not fit its contract" in receipt["stopMessage"] and sample.prompts("--a") == []


def test_the_parts_of_a_plan_share_the_tasks_budget(make_sample):
    preset = "id: thrifty\ncookbook: task-decompose\nbudget: {maxModelCalls: 2}\n"
    sample = make_sample({"agentsam-catalog/presets/thrifty.yaml": preset})
    sample.model.write(plan(["a"], ["b"], ["c"]), scope="/plan")
    receipt = cook(sample, None, "Do it", agent=True, preset="thrifty")
    assert (receipt["stopReason"], receipt["budget"]["modelCalls"]) == ("budget_exhausted", 2)


def test_a_review_has_only_its_tools_and_keeps_no_change(make_sample):
    sample = make_sample()
    write_files(sample.root, {"calc.py": FIXED})
    finding = {"severity": "error", "category": "logic.wrong", "message": "No.", "path": "calc.py"}
    scores = {"correct": 0, "safe": 1, "focused": 1}
    attempts = [write("calc.py", "gone"), shell("touch made")]
    sample.model.write(attempts, review("revise", finding, scores=scores), when="+    return a + b")

    receipt = cook(sample, "implementation-review", agent=True)

    assert {"clean": "pass", "correct": "fail", "safe": "pass"}.items() <= criteria(receipt).items()
    assert (receipt["stopReason"], receipt["result"]["changes"]) == ("blocked", [])
    offered = {tool["name"] for tool in sample.model.requests()[0]["tools"]}
    assert offered == {"read_file", "list_files", "search", "give_up", "final_answer"}


def test_what_an_outside_agent_changes_under_a_read_only_skill_is_dropped(make_sample):
    sample = make_sample()
    receipt = cook(sample, "implementation-design", "Plan", agent_command="rm calc.py; echo A plan")
    assert (receipt["result"]["output"].strip(), receipt["result"]["changes"]) == ("A plan", [])


def test_a_program_refuses_debris_in_a_branch_before_a_model_is_asked(make_sample):
    sample = make_sample()
    git(sample.root, "switch", "-qc", "topic")
    write_files(sample.root, {"calc.py": "def add(a, b):\n    breakpoint()\n    return a + b\n"})
    git(sample.root, "commit", "-qam", "Fix")
    receipt = cook(sample, "implementation-review", agent=True, inputs={"base": "main"})
    (finding,) = receipt["openFindings"]
    assert (finding["category"], finding["location"]["line"]) == ("change.debris", 2)
    assert sample.model.requests() == []


def test_a_skill_does_not_start_without_the_tools_that_it_requires(make_sample):
    sample = make_sample({"agentsam.toml": '[agent]\ntools = ["read_file", "edit_file"]\n'})
    with pytest.raises(AgentsamError, match=r"requires terminal\.exec"):
        cook(sample, "implementation", "Do it", agent=True)


@pytest.mark.slow
def test_package_quality_finds_each_fault_of_an_npm_package(make_sample):
    require_program("npm")
    files = npm_package(types="index.d.ts", files=["index.js", ".env"], scripts={})
    files["index.js"] = "require('./helper');\nrequire('left-pad');\nrequire('node:fs');\n"
    files |= {"helper.js": "", ".env": "A=1", "README.md": "# Sample"}
    receipt = cook(make_sample(files), preset="npm-library-strict")
    assert categories(receipt) == {
        "package.secret",
        "package.load",
        "package.missing_file",
        "test.missing",
        "dependency.undeclared",
        "docs.readme_empty",
        "package.untyped",
    }
    assert set(criteria(receipt).items()) - {("integrity", "pass")} == {
        (name, "fail") for name in ("build", "install", "tests", "docs", "imports", "metadata")
    }


@pytest.mark.slow
def test_package_quality_judges_the_wheel_of_a_python_package(make_sample):
    manifest = """\
[build-system]
requires = ["flit_core>=3.11"]
build-backend = "flit_core.buildapi"
[project]
name = "sample"
dynamic = ["version", "description"]
readme = "README.md"
license = "MIT"
requires-python = ">=3.9"
[tool.flit.sdist]
exclude = ["src/sample/extra.py"]
"""
    source = (
        '"""Adds."""\n__version__ = "2.0"\ndef f():\n    import requests\n    from . import extra\n'
    )
    files = {
        "pyproject.toml": manifest,
        "src/sample/__init__.py": source,
        "src/sample/extra.py": "",
        "tests/test_it.py": "import unittest, sample\nclass T(unittest.TestCase):\n"
        "    def test(self): self.assertIn('site-packages', sample.__file__)\n",
        "README.md": f"{README}\n```python\nfrom sample import gone\n```\n",
        "LICENSE": MIT,
    }
    sample = make_sample({f"lib/{path}": text for path, text in files.items()})
    inputs = {"package_path": "lib", "test_command": "python -m unittest discover -s tests"}
    receipt = cook(sample, preset="python-library-strict", inputs=inputs)
    if "cannot be had" in receipt["stopMessage"]:
        lack("a package index")
    assert {"build": "pass", "tests": "pass"}.items() <= criteria(receipt).items()
    assert {(f["category"], *f["location"].values()) for f in receipt["openFindings"]} == {
        ("package.missing_file", "lib/src/sample/__init__.py", 5),
        ("dependency.undeclared", "lib/src/sample/__init__.py", 4),
        ("docs.example", "lib/README.md", 6),
        ("package.untyped", "lib/pyproject.toml"),
    }
    assert git(sample.root, "status", "--porcelain") == ""


def test_a_receipt_says_that_package_quality_has_the_network(make_sample):
    require_program("bwrap")
    sample = make_sample(npm_package())
    run_id = sample.control.start(TaskRequest(cookbook="package-quality", runtime="sandbox"))
    caveats = sample.control.receipt(run_id)["work"]["caveats"]
    assert "Allowed to use the network: package-quality." in caveats
