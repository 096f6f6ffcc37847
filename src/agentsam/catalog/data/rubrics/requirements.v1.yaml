schema: agentsam.rubric.v1
id: requirements.v1
version: 1
description: Whether the evidence is about the request.
criteria:
  - id: requirements
    description: Every part of the request is implemented and has evidence
