schema: agentsam.skill.v1
id: implementation-review
name: Review the change
version: 1
objective: Inspect a change for faults, without modifying it.
inputs:
  optional:
    - name: base
      description: The git revision to compare with. By default the run's start, or else HEAD.
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: change.v1
  review: implementation-review.v1
constraints:
  - Do not modify source files.
execution:
  check: change
