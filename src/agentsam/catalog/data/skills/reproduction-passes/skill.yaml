schema: agentsam.skill.v1
id: reproduction-passes
name: See the reproduction pass
version: 1
objective: Show that the same reproduction passes on the fixed code.
inputs:
  required:
    - name: before
      description: The output of reproduction-fails.
tools:
  required: [filesystem.read, terminal.exec]
outputs:
  schema: agentsam.feedback.v1
execution:
  check: passes-after
