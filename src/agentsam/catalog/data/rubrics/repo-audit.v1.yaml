schema: agentsam.rubric.v1
id: repo-audit.v1
version: 1
description: What any repository must show.
criteria:
  - id: secrets
    description: No secret is committed
  - id: intact
    description: Every file is whole and parses
  - id: tidy
    description: Nothing is missing, stray or linked to nowhere
    required: false
