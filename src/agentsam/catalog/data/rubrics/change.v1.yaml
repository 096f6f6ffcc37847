schema: agentsam.rubric.v1
id: change.v1
version: 1
description: What a program can say of a diff.
criteria:
  - id: clean
    description: The change leaves no secret, debris or broken file
