import json
import re
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt

from agentsam.cli.check_reports import as_markdown, as_sarif, as_workflow_commands, error_for_github
from agentsam.contracts.checking import CheckResult
from tests.support import agentsam, lack
from tests.support.tasks import BROKEN

SCHEMA = Path(
    "/opt/agentsam-tests/sarif/node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
)
WORDS = "<img src=x> [link](https://example.invalid) @everyone **bold** `code` {0}\n# Title"
PATH = "- odd, 100%:\n::error::name.py"
RESULT = CheckResult.model_validate(
    {
        "outcome": "failed",
        "sentence": f"Failed: {WORDS}",
        "compared": WORDS,
        "output": f"```\n{WORDS}\n::set-output name=a::b\n````\n{WORDS}",
        "changed": [PATH],
        "gates": [WORDS],
        "runId": "arun_1",
        "findings": [
            {"severity": "error", "category": "a.b", "message": WORDS},
            {
                "severity": "info",
                "category": "a.c",
                "message": WORDS,
                "location": {"path": PATH, "line": 3},
            },
        ],
    }
)


def test_text_stays_text_in_markdown():
    page = MarkdownIt("commonmark").render(as_markdown(RESULT))
    assert set(re.findall(r"<(\w+)", page)) == {"h3", "ul", "li", "pre", "code"}
    assert (page.count("<pre"), page.count("<ul"), page.count("<code")) == (1, 2, 2)
    assert "@everyone" not in re.sub(r"(?s)<pre.*</pre>", "", page)


@pytest.mark.slow
def test_sarif_fits_its_schema_and_holds_no_link(repository):
    if not SCHEMA.exists():
        lack("@microsoft/jest-sarif")
    repository.write({"calc.py": BROKEN})
    real = json.loads(agentsam("check", "--sarif", cwd=repository.root, status=1).stdout)
    for log in (real, as_sarif(RESULT)):
        schema = json.loads(SCHEMA.read_text())
        jsonschema.validate(log, schema, format_checker=jsonschema.FormatChecker())
    place = real["runs"][0]["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == (
        "tests/test_calc.py",
        {"startLine": 4},
    )
    odd = as_sarif(RESULT)["runs"][0]["results"][1]
    assert r"\[link\]" in odd["message"]["text"] and "{{0}}" in odd["message"]["text"]
    assert re.fullmatch(
        r"[\w%.-]+", odd["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    )


def test_the_change_cannot_give_the_runner_a_command():
    first, *lines = as_workflow_commands(RESULT).splitlines()
    token = first.removeprefix("::stop-commands::")
    obeyed = lines[lines.index(f"::{token}::") + 1 :]
    assert [line.split()[0] for line in obeyed] == ["::error", "::notice"]
    assert "file=- odd%2C 100%25%3A%0A%3A%3Aerror%3A%3Aname.py,line=3," in obeyed[1]


def test_a_check_with_no_verdict_gives_the_runner_no_command_either(
    repository, tmp_path, monkeypatch
):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    repository.commit_to_base({"agentsam.toml": '[task]\nruntime = "none"\n'})
    repository.write({"calc.py": BROKEN})
    done = agentsam("check", "--github", cwd=repository.root, status=2)
    assert done.stdout.startswith("::error title=agentsam::There is no runtime") and not done.stderr
    assert "There is no runtime" in (tmp_path / "summary").read_text()
    annotation, summary = error_for_github(f"{PATH} {WORDS}")
    assert "\n" not in annotation and "<img" not in summary


def test_text_makes_none_of_the_links_that_a_forge_adds():
    page = as_markdown(RESULT.model_copy(update={"sentence": "www.example.invalid, GH-12"}))
    assert "www." not in page and "GH-12" not in page
