schema: agentsam.skill.v1
id: bug-reproduction
name: Write a reproduction
version: 1
objective: Add a test that fails because of the bug, and fix nothing.
tools:
  required: [filesystem.read, filesystem.write, terminal.exec]
