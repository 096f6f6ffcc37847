import json

import pytest

from agentsam import AgentsamError
from agentsam.catalog.scaffold import KINDS
from agentsam.control import catalog
from agentsam.system.project import Project
from tests.catalog.sample import cook, criteria
from tests.support import agentsam, agentsam_json, write_files
from tests.support.tasks import FIXED, IS_FIXED, write

SKILLS = "agentsam-catalog/skills"
BOOK = "agentsam-catalog/cookbooks/mine.yaml"


def skill(name, rest, guide="Do it well."):
    manifest = f"schema: agentsam.skill.v1\nid: {name}\nname: {name}\nobjective: Do it.\n{rest}\n"
    return {f"{SKILLS}/{name}/skill.yaml": manifest, f"{SKILLS}/{name}/SKILL.md": guide}


def test_every_packaged_and_scaffolded_entry_compiles(tmp_path):
    project = Project(tmp_path)
    for kind in KINDS:
        catalog.new(project, kind, "123")
    listed = catalog.listing(project)
    assert [row for rows in listed.values() for row in rows if "problem" in row] == []
    without_model = {row["id"] for row in listed["cookbooks"] if not row["needsAgent"]}
    assert without_model == {"repo-audit", "migration-review", "package-release"}
    with pytest.raises(AgentsamError, match="exists already"):
        catalog.new(project, "skill", "123")


def test_the_protocols_own_form_of_a_cookbook_compiles(tmp_path):
    steps = "inspect repo-audit, design implementation-design, implement implementation,"
    steps += " verify package-quality, review evidence-review"
    text, before = (
        "schema: agentsam.cookbook.v1\nid: mine\ninputs: [request, workspace]\nsteps:\n",
        "",
    )
    for name, used in map(str.split, steps.split(", ")):
        text, before = text + f"  - {{id: {name}, skill: {used}, depends_on: [{before}]}}\n", name
    write_files(tmp_path, {BOOK: text + "acceptance:\n  require: [build, tests, requirements]\n"})
    inputs = catalog.show(Project(tmp_path), "mine")["inputs"]
    assert [item["name"] for item in inputs if item["required"]] == ["request"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {BOOK: "id: mine\nstep: []"},
            "mine.yaml:2: step: unknown key 'step'. Did you mean 'steps'?",
        ),
        (
            {BOOK: "schema: agentsam.cookbook.v2\nid: mine"},
            "'agentsam.cookbook.v2' is not supported",
        ),
        ({BOOK: "id: mine\nsteps: [{id: a, skill: repo-adit}]"}, "Did you mean 'repo-audit'?"),
        ({BOOK: "id: other\nsteps: [{id: a, skill: repo-audit}]"}, "it must be 'mine'"),
        ({BOOK: "id: mine\nsteps: [{id: a, skill: repo-audit, dependsOn: [a]}]"}, "cycle: a -> a"),
        (
            {
                BOOK: "id: mine\nsteps: [{id: a, skill: repo-audit}]\n"
                "acceptance: {require: [secret]}"
            },
            "Did you mean 'secrets'?",
        ),
        (
            {
                BOOK: "id: mine\nsteps: [{id: a, skill: repo-audit}]\n"
                "then: [{id: b, skill: bug-fix}]"
            },
            "may not change files",
        ),
        (skill("s", "execution: {gate: make}"), "uses terminal.exec, so it must require it"),
        (
            skill("s", "inputs: {required: [x]}\nexecution: {gate: 'echo {{x}}'}"),
            "$AGENTSAM_INPUT_NAME",
        ),
        ({f"{SKILLS}/s/skill.yaml": "id: s\nname: s\nobjective: o"}, "must hold one SKILL.md"),
    ],
)
def test_a_mistake_is_named_and_troubles_no_other_entry(tmp_path, files, said):
    write_files(tmp_path, files)
    kind = "cookbook/mine" if BOOK in files else "skill/s"
    with pytest.raises(AgentsamError) as refusal:
        catalog.show(Project(tmp_path), kind)
    assert said in refusal.value.message
    assert catalog.show(Project(tmp_path), "migration-review")["source"] == "package"


def test_an_entry_as_people_save_it_has_the_same_hash(tmp_path):
    files = skill("s", "version: 3", "One.\nTwo.\n")
    write_files(tmp_path / "clean", files)
    saved = {
        p.replace("SKILL.md", "Skill.MD"): "\ufeff" + t.replace("\n", "\r\n")
        for p, t in files.items()
    }
    write_files(tmp_path / "saved", saved)
    write_files(tmp_path / "edited", skill("s", "version: 3", "One.\n"))
    clean, same, other = (
        catalog.show(Project(tmp_path / n), "s")["sha256"] for n in ("clean", "saved", "edited")
    )
    assert clean == same != other


def test_a_run_keeps_the_entries_that_it_started_with(make_sample):
    tools = "version: 7\ntools: {required: [filesystem.read, filesystem.write]}"
    sample = make_sample(skill("implementation", tools, "The first wording."))
    before = catalog.show(Project(sample.root), "skill/implementation")
    sample.start(cookbook="implementation", gates=[IS_FIXED])
    write_files(sample.root, skill("implementation", "broken: [", "The second wording."))
    sample.model.write(write("calc.py", FIXED), when="The first wording.")

    assert sample.work()["stopReason"] == "accepted"
    (frozen,) = sample.app.get(sample.id).metadata["catalog"]["entries"]
    assert (frozen["version"], frozen["source"], frozen["sha256"]) == (
        7,
        "project",
        before["sha256"],
    )


def test_a_projects_own_commands_are_gates_and_checks_and_inputs_stay_text(make_sample):
    finding = {"severity": "error", "category": "my.rule", "message": "%s"}
    verdict = json.dumps({"verdict": "revise", "findings": [finding]})
    runs = "tools: {required: [terminal.exec]}\n"
    files = skill("lint", runs + "execution: {gate: 'true'}")
    rest = "inputs: {required: [word]}\noutputs: {schema: agentsam.feedback.v1}\n"
    files |= skill("rule", runs + rest + "execution: {command: sh rule.sh}")
    files["rule.sh"] = f"printf '{verdict}' \"$AGENTSAM_INPUT_WORD\""
    files[BOOK] = "id: mine\nsteps: [{id: lint, skill: lint}, {id: rule, skill: rule}]"
    receipt = cook(make_sample(files), "mine", inputs={"word": "$(echo no); x"})
    assert criteria(receipt) == {"lint": "pass", "rule": "fail", "integrity": "pass"}
    assert receipt["openFindings"][0]["message"] == "$(echo no); x"


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ({"cookbook": "repo-audi"}, "Did you mean 'repo-audit'?"),
        ({"cookbook": "package-release"}, "needs --input publish=VALUE"),
        ({"cookbook": "await-release", "inputs": {"address": "a", "timeout": "soon"}}, "duration"),
        ({"cookbook": "repo-audit", "metadata": {"catalog": 1}}, "agentsam's own"),
        ({"cookbook": "build-feature"}, "needs an objective"),
        ({"cookbook": "repo-audit", "inputs": {"strct": "1"}}, "Did you mean 'strict'?"),
        ({"cookbook": "repo-audit", "inputs": {"strict": "maybe"}}, "true or false"),
        ({"cookbook": "migration-review", "preset": "npm-library-strict"}, "The preset"),
    ],
)
def test_a_bad_request_starts_no_run(make_sample, request_, said):
    sample = make_sample()
    with pytest.raises(AgentsamError) as refusal:
        cook(sample, **request_)
    assert said in refusal.value.message and sample.app.runs() == []


@pytest.mark.slow
def test_the_command_scaffolds_lists_and_validates(tmp_path):
    agentsam("catalog", "new", "preset", "mine", cwd=tmp_path)
    presets = agentsam_json("catalog", "list", "presets", cwd=tmp_path)["presets"]
    assert ("mine", "project") in [(row["id"], row["source"]) for row in presets]
    write_files(tmp_path, {BOOK: "id: mine"})
    assert "mine.yaml:1: steps" in agentsam("catalog", "validate", cwd=tmp_path, status=1).stdout
