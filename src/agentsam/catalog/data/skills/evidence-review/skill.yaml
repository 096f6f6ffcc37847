schema: agentsam.skill.v1
id: evidence-review
name: Review the evidence
version: 1
objective: Decide whether what the harness observed proves that the request is met.
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: evidence.v1
  review: requirements.v1
constraints:
  - What the author says of the work is not evidence.
execution:
  check: evidence
  reads: [evidence, diff]
