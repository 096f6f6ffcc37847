schema: agentsam.skill.v1
id: migration-check
name: Apply the migrations
version: 1
objective: Apply SQL migrations to a scratch database, and flag those that destroy data.
inputs:
  optional:
    - name: migrations
      description: Their folder. By default the one with "migrat" in its name.
    - name: since
      description: The file name of the last one that is deployed. Only later ones are flagged.
    - name: server
      description: The name of a variable with the URL of a PostgreSQL server for scratch databases. By default SQLite is used.
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: migration-review.v1
execution:
  check: migrations
