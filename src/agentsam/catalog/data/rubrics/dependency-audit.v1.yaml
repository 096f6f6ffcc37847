schema: agentsam.rubric.v1
id: dependency-audit.v1
version: 1
description: What a project's dependencies must show.
criteria:
  - id: declared
    description: What is imported is declared
  - id: boundaries
    description: No import crosses a boundary
  - id: licenses
    description: No dependency is known to have a refused licence
