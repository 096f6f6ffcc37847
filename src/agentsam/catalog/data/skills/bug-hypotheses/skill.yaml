schema: agentsam.skill.v1
id: bug-hypotheses
name: List possible causes
version: 1
objective: Name the few distinct causes that could explain the report.
tools:
  required: [filesystem.read]
outputs:
  schema: json
  jsonSchema:
    type: object
    required: [hypotheses]
    properties:
      hypotheses:
        type: array
        minItems: 1
        maxItems: 5
        items: {type: string}
