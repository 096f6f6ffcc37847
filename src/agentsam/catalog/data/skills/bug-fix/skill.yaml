schema: agentsam.skill.v1
id: bug-fix
name: Fix
version: 1
objective: Remove the cause of the bug, so that the reproduction passes.
tools:
  required: [filesystem.read, filesystem.write, terminal.exec]
