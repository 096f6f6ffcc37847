import json

import pytest
from jsonschema import validate

from agentsam import AgentsamError
from agentsam.catalog.brand import policy
from agentsam.catalog.brand.scan import Scan
from agentsam.catalog.checks.brand import examine
from agentsam.contracts.schemas import json_schema
from agentsam.control import brand
from agentsam.system.project import Project
from tests.catalog.sample import APACHE, MIT, as_files, cook, criteria, found
from tests.support import agentsam, agentsam_json, make_repository, write_files
from tests.support.tasks import write

PATH = "brand/policy.json"
CREDIT = "AcmeCloud is a registered trademark of Acme Inc."
PARTS = {
    "marks": [
        {"name": "AcmeCloud", "owner": "Acme Inc.", "attribution": CREDIT, "style": ["#ff9900"]}
    ],
    "naming": {"allow": ["acmecloud-legacy"]},
    "claims": {"forbidden": [{"phrase": "bank-grade", "replacement": "strong"}]},
    "licensing": {"project": "MIT", "deny": ["GPL-3.0-only"], "headers": ["lib/"]},
    "provenance": {
        "owners": ["Sample"],
        "records": [
            {"name": "Pad", "paths": ["vendor/pad/"], "source": "https://x.test", "license": "ISC"}
        ],
    },
}
POLICY = {f"brand/{name}": text for name, text in policy.starter("Widget").items()}
POLICY |= {f"brand/{name}.json": json.dumps({name: part}) for name, part in PARTS.items()}


def manifest(name="widget", license="MIT", **more):
    return json.dumps({"name": name, "version": "1.0.0", "license": license, **more}, indent=1)


FACTUAL = POLICY | {
    "package.json": manifest(
        dependencies={"@acmecloud/sdk": "1"}, description="Works with AcmeCloud"
    ),
    "adapters/package.json": manifest("widget-adapter-acmecloud"),
    "legacy/package.json": manifest("acmecloud-legacy"),
    "README.md": """\
# Widget for AcmeCloud

Set `ACMECLOUD_API_KEY`, and choose the adapter `Acmecloud`. It uses the official AcmeCloud SDK.
See [this](https://Acmecloud.test/official-AcmeCloud) and AcmeCloud's official docs.
This project is not affiliated with AcmeCloud, nor
endorsed by AcmeCloud.
""",
    "docs/acmecloud-settings-screenshot.png": b"\0",
    "lib/acmecloud.js": "// SPDX-License-Identifier: MIT\n// Copyright 2026 Sample\n'acmecloud'",
    "vendor/pad/README.md": "The official Acmecloud pad, bank-grade.",
    "LICENSE": MIT,
    "NOTICE.md": f"By hand. {CREDIT}",
}


def scanned(files):
    files = as_files(files)
    return examine(Scan(policy.load(files, PATH), files)).report


def test_factual_references_raise_no_alarm():
    report = scanned(FACTUAL)
    assert report.findings == [] and report.facts["mentions"]["AcmeCloud"] > 10


def test_no_mark_is_built_in():
    empty = {f"brand/{name}": text for name, text in policy.starter("Widget").items()}
    files = {"package.json": manifest("openai-google"), "README.md": "# The official GitHub tool"}
    assert scanned(empty | files).findings == []


@pytest.mark.parametrize(
    ("path", "text", "category", "line"),
    [
        ("package.json", manifest("acmecloud-widget"), "brand.naming", 2),
        ("package.json", manifest("@acmecloud/adapter"), "brand.naming", 2),
        ("package.json", manifest(bin={"acmecloud": "x.js"}), "brand.naming", 6),
        ("package.json", manifest(description="The official AcmeCloud widget"), "brand.claims", 5),
        ("README.md", "\n# AcmeCloud Widget", "brand.naming", 2),
        ("site/acmecloud-logo.svg", "<svg/>", "brand.asset", None),
        ("site/theme.css", "\na { color: #FF9900 }", "brand.presentation", 2),
        ("docs/a.md", "It is not slow.\nIt is **endorsed by** AcmeCloud.", "brand.claims", 2),
        ("docs/a.md", "An AcmeCloud-certified tool.", "brand.claims", 1),
        ("docs/a.md", "Bank-grade locks.", "brand.claims", 1),
        ("docs/a.md", "It talks to Acmecloud.", "brand.spelling", 1),
        ("package.json", manifest(license="Apache-2.0"), "license.mismatch", 4),
        ("package.json", manifest(license="Whatever"), "license.invalid", 4),
        ("LICENSE", APACHE, "license.mismatch", 1),
        ("lib/b.js", "\n/* SPDX-License-Identifier: GPL-3.0-or-later */", "license.risk", 2),
        ("lib/b.js", "b = 1;", "license.header", 1),
        ("vendor/other/x.js", "x", "provenance.unrecorded", None),
        ("x.py", "\n# Copyright (c) 2020 Somebody Else", "provenance.unrecorded", 2),
        ("NOTICE.md", "By hand.", "provenance.attribution", None),
    ],
)
def test_a_use_that_the_policy_refuses_is_found_at_its_place(path, text, category, line):
    assert [at for _, *at in found(scanned(FACTUAL | {path: text}))] == [[category, path, line]]


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("brand/marks.json", '{"marks": [{"name": "A", "ower": "B"}]}', "Did you mean 'owner'?"),
        ("brand/licensing.json", '{"licensing": {"deny": ["GLP"]}}', "not an SPDX"),
        ("brand/claims.json", '{"naming": {}}', "given in another document too"),
    ],
)
def test_a_mistake_in_the_policy_is_named(path, text, said):
    with pytest.raises(AgentsamError) as refusal:
        scanned(FACTUAL | {path: text})
    assert refusal.value.message.startswith(path) and said in refusal.value.message


@pytest.mark.slow
def test_a_fix_changes_only_wording_and_keeps_every_other_byte(tmp_path):
    before = "\ufeffAcmecloud, Acmecloud: Bank-grade é.\r\n`Acmecloud`\r\n".encode()
    files = FACTUAL | {"a.md": before, "package.json": manifest("acmecloud-x", "mit")}
    del files["NOTICE.md"]
    root = make_repository(tmp_path, files)

    feedback = agentsam_json("brand", "check", cwd=root, status=1)
    validate(feedback, json_schema("feedback"))
    assert "not legal advice" in feedback["scope"]
    plan = brand.fix(Project(root), PATH)
    assert (root / "a.md").read_bytes() == before and len(plan["edits"]) == 4
    agentsam("brand", "fix", "--apply", cwd=root)

    after = "\ufeffAcmeCloud, AcmeCloud: Strong é.\r\n`Acmecloud`\r\n".encode()
    assert (root / "a.md").read_bytes() == after
    assert (root / "package.json").read_text() == manifest("acmecloud-x")
    left = [finding["category"] for finding in brand.check(Project(root), PATH)["findings"]]
    assert left == [finding["category"] for finding in plan["manual"]] == ["brand.naming"]


def test_the_notice_is_marked_follows_the_policy_and_can_be_taken_over(tmp_path):
    project, file = Project(make_repository(tmp_path, POLICY)), tmp_path / "NOTICE.md"
    brand.notice(project, PATH)
    marker, body = file.read_text().split("\n", 1)
    assert "Generated by" in marker
    assert all(words in body for words in (CREDIT, "independent", "not legal advice", "Pad"))

    write_files(tmp_path, {"brand/marks.json": '{"marks": [{"name": "Other", "owner": "O"}]}'})
    assert brand.notice(project, PATH)["state"] == "stale" and "Other is" in file.read_text()
    file.write_text(file.read_text() + "My own words.")
    with pytest.raises(AgentsamError, match="take it over"):
        brand.notice(project, PATH)
    file.write_text(mine := file.read_text().split("\n", 1)[1])
    assert not brand.notice(project, PATH)["written"] and file.read_text() == mine


def test_work_cannot_pass_by_editing_the_policy(make_sample):
    book = "id: mine\nsteps:\n- {id: a, skill: implementation}\n"
    book += "- {id: b, skill: brand-compliance, dependsOn: [a]}"
    sample = make_sample(FACTUAL | {"agentsam-catalog/cookbooks/mine.yaml": book})
    sample.model.write([write("README.md", "# AcmeCloud Pro"), write("brand/marks.json", "{}")])
    receipt = cook(sample, "mine", "Rename it", agent=True, max_revisions=0)
    assert criteria(receipt)["naming"] == "fail"
