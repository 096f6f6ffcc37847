schema: agentsam.skill.v1
id: bug-probe
name: Test a hypothesis
version: 1
objective: Confirm or refute the one hypothesis that is given as the item.
tools:
  required: [filesystem.read, terminal.exec]
outputs:
  schema: claims
