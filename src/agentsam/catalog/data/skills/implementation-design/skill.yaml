schema: agentsam.skill.v1
id: implementation-design
name: Design
version: 1
objective: Decide how the request fits into this code, before any of it is written.
tools:
  required: [filesystem.read]
outputs:
  schema: text
