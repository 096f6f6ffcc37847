import json
from pathlib import Path

import jsonschema
import pytest

from agentsam import AgentsamError
from agentsam.contracts.schemas import SCHEMAS, json_schema
from agentsam.contracts.task import Task
from agentsam.system.authored_files import AuthoredFile
from agentsam.work.compile.validation import checked_graph

FIXTURES = json.loads((Path(__file__).parent / "fixtures.json").read_text())
TASK = """\
objective: Mend it
commands:
  tests: pytest -q
execution:
  strategy: graph
  nodes:
    - id: look
      kind: analysis
      objective: Find the cause
    - id: fix
      objective: Mend the cause
      inputs:
        - {name: cause, from: nodes.look, type: text}
acceptance:
  criteria:
    - id: tests
      evaluator: {type: command, commandRef: tests}
"""


def load(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    file = AuthoredFile.read(path)
    return checked_graph(file.parse(Task), file.place)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "acceptance:",
            "acceptence:",
            ":14: acceptence: unknown key 'acceptence'. Did you mean 'acceptance'?",
        ),
        (
            "kind: analysis",
            "kind: analyse",
            ":8: execution.nodes[0].kind: Input should be 'analysis'",
        ),
        (
            "Ref: tests",
            "Ref: test",
            ":17: acceptance.criteria[0].evaluator.commandRef:"
            " there is no command named 'test'. Did you mean 'tests'?",
        ),
        (
            "nodes.look",
            "nodes.lok",
            ":13: execution.nodes[1].inputs[0].from: there is no earlier node named 'lok'.",
        ),
        ("nodes.look", "task.inputs.x", "there is no task input named 'x'"),
        ("nodes.look", "item", "only inside a fanout"),
        (
            "type: text",
            "type: json",
            ":13: execution.nodes[1].inputs[0].from: nodes.look is text, but json is wanted.",
        ),
        ("kind: analysis", "dependsOn: [fix]", "these nodes form a cycle"),
        ("id: fix", "id: look", ":10: execution.nodes[1].id: the id 'look' is taken"),
        ("objective: Mend it", "schema: agentsam.task.v2", "'agentsam.task.v2' is not supported"),
        ("objective: Mend it", "objective: [", "this is not valid YAML"),
        (
            "objective: Mend it",
            "objective: a\nobjective: b",
            ":2: this is not valid YAML: found duplicate key",
        ),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_field(tmp_path, old, new, said):
    with pytest.raises(AgentsamError) as refused:
        load(tmp_path / "task.yaml", TASK.replace(old, new))
    assert said in refused.value.message


def test_a_file_as_people_save_it_gives_the_same_graph(tmp_path):
    clean = load(tmp_path / "task.yaml", TASK)
    as_json = json.dumps(AuthoredFile.read(tmp_path / "task.yaml").data, indent="\t")
    for name, text in (("TASK.YML", TASK), ("task.JSON", as_json)):
        assert load(tmp_path / name, "\ufeff" + text.replace("\n", "\r\n")) == clean
    with pytest.raises(AgentsamError, match="save it as UTF-8"):
        load(tmp_path / "task.yaml", TASK.encode("utf-16"))


def test_a_file_that_expands_without_end_is_refused(tmp_path):
    levels = [f"  l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(AgentsamError, match="values"):
        load(tmp_path / "task.yaml", "\n".join(["objective: a\nmetadata:\n  l0: &l0 [1]", *levels]))


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_schema_takes_its_fixture_keeps_new_keys_and_refuses_a_new_major_version(name):
    fixture, model = FIXTURES[name], SCHEMAS[name]
    jsonschema.Draft202012Validator.check_schema(json_schema(name))
    jsonschema.validate(fixture, json_schema(name))
    written = model.model_validate(fixture | {"addedLater": [1]}).to_wire()
    assert written["addedLater"] == [1]
    assert model.model_validate(written).to_wire() == written
    with pytest.raises(AgentsamError, match=name.replace("v1", "v2")):
        model.model_validate(fixture | {"schema": name.replace("v1", "v2")})
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"schema": name}, json_schema(name))


def test_an_editor_marks_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError, match="acceptence"):
        jsonschema.validate({"objective": "a", "acceptence": {}}, json_schema("task"))
