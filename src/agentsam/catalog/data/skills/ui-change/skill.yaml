schema: agentsam.skill.v1
id: ui-change
name: Polish
version: 1
objective: Change how the page looks, and keep what it does.
tools:
  required: [filesystem.read, filesystem.write, terminal.exec]
