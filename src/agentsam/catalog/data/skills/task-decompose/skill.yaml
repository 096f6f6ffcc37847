schema: agentsam.skill.v1
id: task-decompose
name: Split and do the work
version: 1
objective: Split the request into parts that can each be done with little context.
tools:
  required: [filesystem.read, filesystem.write, terminal.exec]
execution:
  decompose: true
