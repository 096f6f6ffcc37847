schema: agentsam.skill.v1
id: implementation
name: Implement
version: 1
objective: Make the change, with tests that show it.
tools:
  required: [filesystem.read, filesystem.write, terminal.exec]
