schema: agentsam.skill.v1
id: reproduction-fails
name: See the reproduction fail
version: 1
objective: Show that the reproduction fails on the code as it was.
inputs:
  optional:
    - name: reproduction
      description: Your own command that fails because of the bug. Without it, an agent writes a test.
tools:
  required: [filesystem.read, terminal.exec]
outputs:
  schema: agentsam.feedback.v1
execution:
  check: fails-before
