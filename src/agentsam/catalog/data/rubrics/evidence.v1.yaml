schema: agentsam.rubric.v1
id: evidence.v1
version: 1
description: What a program can say of the evidence.
criteria:
  - id: proven
    description: A machine saw this very tree pass
  - id: exercised
    description: Some evidence depends on the change
