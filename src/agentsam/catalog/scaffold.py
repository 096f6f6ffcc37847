"""New entries that run as they are, to be edited from there."""

_SKILL = """\
schema: agentsam.skill.v1
id: {id}
name: {id}
version: 1
objective: Find what a reader of this project would stumble over.
inputs:
  optional:
    - {{name: focus, description: The part of the project to look at.}}
tools:
  required: [filesystem.read]  # add filesystem.write to keep changes, terminal.exec for commands
outputs:
  schema: text  # or agentsam.feedback.v1, claims or json
constraints:
  - Name the file and line of everything that you report.
# An agent follows SKILL.md. For a program instead: execution: {{gate: make lint}}
"""
_GUIDE = """\
# {id}

1. Read the code that the request names, and its callers.
2. List what is surprising, most harmful first.
"""
_TEMPLATES = {
    "cookbook": """\
schema: agentsam.cookbook.v1
id: {id}
version: 1
description: Implement a request, then audit the dependencies.
inputs: [request]
steps:
  - id: implement
    skill: implementation
  - id: audit
    skill: dependency-audit
    depends_on: [implement]
acceptance:
  require: [audit]
""",
    "preset": """\
schema: agentsam.preset.v1
id: {id}
version: 1
description: Package quality, with warnings as errors.
cookbook: package-quality
inputs:
  strict: true
""",
    "rubric": """\
schema: agentsam.rubric.v1
id: {id}
version: 1
criteria:
  - id: clear
    description: A newcomer can follow the change.
""",
    "fixture": """\
schema: agentsam.fixture.v1
id: {id}
description: An import that nothing declares is refused.
cookbook: dependency-audit
files:
  pyproject.toml: |
    [project]
    name = "sample"
  sample.py: import requests
expect:
  accepted: false
  findings: [dependency.undeclared]
""",
}
KINDS = ("skill", *_TEMPLATES)


def template(kind: str, name: str) -> dict[str, str]:
    if kind == "skill":
        return {
            f"skills/{name}/skill.yaml": _SKILL.format(id=f'"{name}"'),
            f"skills/{name}/SKILL.md": _GUIDE.format(id=name),
        }
    return {f"{kind}s/{name}.yaml": _TEMPLATES[kind].format(id=f'"{name}"')}
