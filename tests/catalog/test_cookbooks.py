"""Each cookbook from end to end, with real commands."""

import functools
import http.server
import json
import os
import shlex
import struct
import sys
import threading

import pytest

from agentsam import AgentsamError
from tests.catalog.sample import APACHE, README, cook, criteria, node_test, npm_package
from tests.support import free_port, git, require_program, write_files
from tests.support.tasks import BROKEN, FIXED, IS_FIXED, PYTHON, categories, review, write


@pytest.fixture
def npm():
    require_program("npm")


@pytest.mark.slow
def test_build_feature_verifies_the_package_again_after_its_one_revision(make_sample, npm):
    sample = make_sample(npm_package())
    add = "exports.add = (a, b) => a + b;\n"
    sample.model.write("Put double beside add in index.js.", scope="design/")
    test = write("test/double.test.js", node_test("double(4) === 8"))
    sample.model.write(
        [write("index.js", add + "exports.double = (a) => a;\n"), test], scope="implement/"
    )
    sample.model.write(write("index.js", add + "exports.double = (a) => 2 * a;\n"), scope="work/r1")
    sample.model.write(review("pass", scores={"requirements": 1}), scope="/review/")

    receipt = cook(sample, "build-feature", "Add double", agent=True, max_revisions=1)

    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 1)
    assert set(criteria(receipt).values()) == {"pass"}
    assert {"build", "install", "tests", "proven", "exercised", "requirements"} <= criteria(
        receipt
    ).keys()
    tests = [(e["status"], e["tree"]) for e in receipt["evidence"] if e["kind"] == "test"]
    assert [status for status, _ in tests] == ["fail", "pass"]
    assert tests[1][1] == receipt["result"]["tree"]
    assert "2 * a" in git(sample.root, "show", f"{receipt['result']['branch']}:index.js")
    assert "Put double beside add" in sample.prompts("implement/")[0]
    (reviewed,) = sample.prompts("/review/")
    assert "2 * a" in reviewed and "Put double beside add" not in reviewed
    assert {n["status"] for n in sample.control.state(sample.id)["nodes"].values()} == {"completed"}
    assert sample.control.verify(sample.id)["ok"]


def test_a_cookbooks_result_is_rebased_under_the_same_checks(make_sample):
    sample = make_sample()
    sample.model.write(write("calc.py", FIXED), scope="implement/")
    sample.model.write(review("pass", scores={"requirements": 1}), scope="/review/")
    first = cook(sample, "build-feature", "Add", agent=True, gates=[IS_FIXED])
    git(sample.root, "commit", "-q", "--allow-empty", "-m", "Meanwhile")
    sample.id = sample.control.rebase(sample.id)
    again = sample.work()
    assert (again["stopReason"], criteria(again)) == ("accepted", criteria(first))
    assert len(sample.prompts("implement/")) == 1


def test_build_feature_is_refused_where_nothing_could_prove_it(make_sample):
    sample = make_sample()
    with pytest.raises(AgentsamError, match="give --gate"):
        cook(sample, "build-feature", "Add double", agent=True)
    assert sample.model.requests() == []


def test_a_change_that_no_evidence_depends_on_never_reaches_the_reviewer(make_sample):
    sample = make_sample()
    sample.model.write(write("calc.py", FIXED), scope="implement/")
    sample.model.write(review("pass", scores={"requirements": 1}), scope="/review/")
    receipt = cook(sample, "build-feature", "Add", agent=True, gates=["true"], max_revisions=0)
    assert criteria(receipt)["exercised"] == "fail"
    assert receipt["stopReason"] == "revision_limit" and sample.prompts("/review/") == []


def test_a_reviewers_good_verdict_cannot_outweigh_its_own_failing_score(make_sample):
    sample = make_sample()
    sample.model.write(write("calc.py", FIXED), scope="implement/")
    sample.model.write(review("pass", scores={"requirements": 0.2}), scope="/review/")
    receipt = cook(sample, "build-feature", "Add", agent=True, gates=[IS_FIXED], max_revisions=0)
    assert (receipt["gates"], criteria(receipt)["requirements"]) == ("fail", "fail")
    assert receipt["score"] > 0.5 and receipt["result"]["branch"] is None


@pytest.fixture
def buggy(make_sample, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    sample = make_sample({"calc.py": BROKEN})
    sample.model.write(
        json.dumps({"hypotheses": ["the operator", "the caller"]}), scope="hypotheses/"
    )
    for number, cause in ((1, "calc.py::add"), (2, "main.py::run")):
        claims = {"claims": [{"subject": "root cause", "value": cause}]}
        sample.model.write(json.dumps(claims), scope=f"probe-each[{number}]")
    return sample


def reproduction(expected):
    text = f"from calc import add\n\n\ndef test_it():\n    assert add(2, 3) == {expected}\n"
    return write("tests/test_bug.py", text)


@pytest.mark.slow
def test_investigate_bug_needs_a_reproduction_that_fails_first_and_passes_after(buggy):
    buggy.model.write(reproduction(-1), scope="write-test/")
    buggy.model.write(reproduction(5), scope="reproduce/r1")
    buggy.model.write(write("calc.py", FIXED), scope="fix/")

    receipt = cook(buggy, "investigate-bug", "add(2, 3) gives -1", agent=True)

    assert receipt["stopReason"] == "accepted", receipt["stopMessage"]
    assert "reproduction.passes" in categories(receipt)
    runs = [
        (e["status"], e["data"]["exitCode"]) for e in receipt["evidence"] if e["kind"] == "test"
    ]
    assert runs == [("fail", 0), ("pass", 1), ("pass", 0)]
    (conflict,) = receipt["conflicts"]
    assert [side["value"] for side in conflict["sides"]] == ["calc.py::add", "main.py::run"]
    assert "the caller" not in buggy.prompts("probe-each[1]")[0]
    assert all(text in buggy.prompts("fix/")[0] for text in ("main.py::run", "assert -1 == 5"))


@pytest.mark.parametrize(
    ("reproducing", "fixing", "cause"),
    [
        ([reproduction(5)], [reproduction(-1)], "reproduction.edited"),
        ([reproduction(5), write("calc.py", FIXED)], [], "reproduction.changes_code"),
        ([write("tests/test_bug.py", "import nothing\n")], [], "reproduction.broken"),
    ],
)
def test_investigate_bug_refuses_a_reproduction_that_shows_nothing(
    buggy, reproducing, fixing, cause
):
    buggy.model.write(reproducing, scope="write-test/")
    buggy.model.write(fixing or "Done.", scope="fix/")
    receipt = cook(buggy, "investigate-bug", "It subtracts", agent=True, max_revisions=0)
    assert receipt["stopReason"] == "revision_limit" and cause in categories(receipt)


def test_investigate_bug_takes_the_users_own_reproduction(buggy):
    buggy.model.write(write("calc.py", FIXED), scope="fix/")
    receipt = cook(buggy, "investigate-bug", "Bug", agent=True, inputs={"reproduction": IS_FIXED})
    assert receipt["stopReason"] == "accepted" and buggy.prompts("write-test") == []


@pytest.fixture
def registry(tmp_path):
    folder = tmp_path / "registry"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder, f"http://127.0.0.1:{server.server_port}/{{name}}-{{version}}.tgz"
        server.shutdown()


@pytest.mark.slow
def test_package_release_publishes_the_approved_tree_and_waits_for_it(
    make_sample, npm, registry, tmp_path
):
    folder, url = registry
    sample, uploaded = make_sample(npm_package()), tmp_path / "uploaded"
    inputs = {"publish": f"cp index.js {shlex.quote(str(uploaded))}", "url": url}

    cook(sample, "package-release", inputs=inputs)
    (wait,) = sample.waits()
    assert wait["request"]["action"]["output"]["package"]["version"] == "1.2.0"
    assert not uploaded.exists()
    write_files(sample.root, {"index.js": "edited after the checks"})
    sample.control.approve(sample.id)
    assert sample.work()["draft"] and "exports.add" in uploaded.read_text()

    sample.restart()
    uploaded.rename(folder / "sample-1.2.0.tgz")
    sample.clock.advance(60)
    receipt = sample.work()
    assert (receipt["stopReason"], receipt["gates"]) == ("accepted", "pass")
    assert [e["status"] for e in receipt["evidence"] if e["kind"] == "http"] == ["pass", "pass"]
    assert receipt["budget"]["modelCalls"] == 0

    write_files(sample.root, npm_package())
    again = cook(sample, "package-release", inputs=inputs, gates=["false"])
    assert (criteria(again)["unpublished"], criteria(again)["gate"]) == ("fail", "fail")
    assert again["stopReason"] == "blocked" and not uploaded.exists()


def page(colour):
    return f"<body style='background: {colour}'><h1>Hello</h1></body>"


@pytest.mark.slow
def test_ui_polish_shows_real_screenshots_and_revises_on_a_persons_note(make_sample):
    require_program("chromium")
    sample = make_sample({"index.html": page("white")})
    sample.model.write(
        write("index.html", page("red") + "<script>oops()</script>"), scope="polish/"
    )
    sample.model.write(write("index.html", page("red")), scope="work/r1")
    sample.model.write(write("index.html", page("blue")), scope="work/r2", when="Make it blue")

    inputs = {"page": "index.html", "sizes": "600x400"}
    receipt = cook(sample, "ui-polish", "Add colour", agent=True, inputs=inputs)
    assert "ui.script_error" in categories(receipt)
    sample.control.reject(sample.id, note="Make it blue")
    sample.work()
    sample.control.approve(sample.id)
    receipt = sample.work()

    assert (receipt["stopReason"], receipt["revision"]) == ("accepted", 2)
    first, *_, last = shots = [e for e in receipt["evidence"] if e["kind"] == "screenshot"]
    assert (first["data"]["moment"], first["tree"]) == ("before", receipt["result"]["startTree"])
    assert (last["data"]["moment"], last["tree"]) == ("after", receipt["result"]["tree"])
    pictures = {sample.control.artifact(sample.id, shot["ref"]) for shot in shots}
    assert len(pictures) == 3
    assert {(p[1:4], struct.unpack(">II", p[16:24])) for p in pictures} == {(b"PNG", (600, 400))}


@pytest.mark.slow
def test_ui_polish_serves_the_page_and_refuses_a_change_that_does_not_show(make_sample):
    require_program("chromium")
    sample, port = make_sample({"index.html": page("white")}), free_port()
    sample.model.write(write("notes.txt", "Much nicer now."), scope="polish/")
    serve = f"{PYTHON} -m http.server {port} --bind 127.0.0.1"
    inputs = {"page": f"http://127.0.0.1:{port}/", "serve": serve, "sizes": "600x400"}
    receipt = cook(sample, "ui-polish", "Add colour", agent=True, inputs=inputs, max_revisions=0)
    assert "ui.unchanged" in categories(receipt) and sample.waits() == []


AUDITED = {
    "pyproject.toml": '[project]\nname = "sample"\nversion = "1.1"\nlicense = "MIT"\n',
    "sample.py": '__version__ = "1.1.0"\n',
    "CHANGELOG.md": "## Unreleased\n\n## 1.1.0\n\n## 1.0.0\n",
    "LICENSE": APACHE,
    "README.md": README,
}


def test_repo_audit_fans_out_with_no_model_and_surfaces_a_genuine_conflict(make_sample):
    sample = make_sample(AUDITED)
    receipt = cook(sample, "repo-audit")
    assert (receipt["stopReason"], receipt["agent"]) == ("accepted", None)
    (conflict,) = receipt["conflicts"]
    sides = [(side["nodes"], side["value"]) for side in conflict["sides"]]
    assert sides == [(["manifest"], "MIT"), (["documents"], "Apache-2.0")]
    assert all(side["evidence"] for side in conflict["sides"]) and conflict["winner"] is None
    (agreed,) = receipt["result"]["output"]["claims"]
    assert (agreed["value"], len(agreed["nodes"])) == ("1.1.0", 3)


def test_repo_audit_keeps_the_other_findings_when_one_branch_fails(make_sample):
    sample = make_sample(AUDITED | {"brand/policy.json": "{", "other.py": "import requests\n"})
    receipt = cook(sample, "repo-audit")
    assert receipt["stopReason"] == "blocked"
    wanted = {"secrets": "pass", "declared": "fail", "naming": "unevaluated"}
    assert wanted.items() <= criteria(receipt).items()
    assert "not valid JSON" in receipt["nodes"]["brand"]["error"]


def test_migration_review_refuses_a_dropped_column_until_it_is_allowed(make_sample):
    drop = "ALTER TABLE users DROP COLUMN email;\n"
    sample = make_sample(
        {
            "db/migrations/9_users.sql": "CREATE TABLE users (id INTEGER, email TEXT);",
            "db/migrations/10_tidy.sql": drop,
        }
    )
    receipt = cook(sample, "migration-review")
    assert {"applies": "pass", "keeps-data": "fail"}.items() <= criteria(receipt).items()
    assert receipt["openFindings"][0]["location"] == {
        "path": "db/migrations/10_tidy.sql",
        "line": 1,
    }
    write_files(sample.root, {"db/migrations/10_tidy.sql": f"-- allow-destructive: unused\n{drop}"})
    assert cook(sample, "migration-review")["stopReason"] == "accepted"
