schema: agentsam.cookbook.v1
id: build-feature
version: 1
name: Build a feature
description: Inspect, design and implement a request; then verify the package and review the evidence.
inputs:
  - {name: request, description: Say what to build.}
steps:
  - id: inspect
    skill: repo-audit
  - id: design
    skill: implementation-design
    depends_on: [inspect]
  - id: implement
    skill: implementation
    depends_on: [design]
  - id: verify
    skill: package-quality
    depends_on: [implement]
    when: package
  - id: review
    skill: evidence-review
    depends_on: [verify]
acceptance:
  require: [build, install, tests, review]
