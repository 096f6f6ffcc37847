schema: agentsam.skill.v1
id: regression-review
name: Regression review
version: 1
objective: Compare a command's tests and metrics with the promoted baseline.
inputs:
  optional:
    - name: baseline
      description: The baseline's id.
      default: main
    - name: command
      description: What to measure. Needed only until a baseline has been promoted.
    - name: tolerance
      description: How much worse a metric may be, as a fraction.
      type: number
      default: 0.05
tools:
  required: [filesystem.read, terminal.exec]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: regression-review.v1
execution:
  check: regression
