schema: agentsam.skill.v1
id: repo-audit
name: Inspect the repository
version: 1
objective: Find committed secrets, merge leftovers, files that do not parse and broken links, and describe the repository's layout.
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: repo-audit.v1
execution:
  check: hygiene
