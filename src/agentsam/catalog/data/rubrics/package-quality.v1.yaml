schema: agentsam.rubric.v1
id: package-quality.v1
version: 1
description: What a reusable package must show.
criteria:
  - id: build
    description: It builds
  - id: install
    description: It installs and loads in a clean place
  - id: tests
    description: Its tests pass
  - id: docs
    description: It has a README and a licence
  - id: imports
    description: It declares what it imports
  - id: metadata
    description: Its metadata is complete
    required: false
