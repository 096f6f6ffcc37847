schema: agentsam.cookbook.v1
id: investigate-bug
version: 1
name: Investigate a bug
description: Test hypotheses in parallel, reproduce the bug, fix it, and see the reproduction pass.
inputs:
  - {name: request, description: "Describe the bug: what you did, saw and expected."}
steps:
  - id: hypotheses
    skill: bug-hypotheses
  - id: probe
    title: Test each hypothesis
    skill: bug-probe
    over: nodes.hypotheses.hypotheses
    depends_on: [hypotheses]
  - id: diagnosis
    title: Compare the findings
    reduce: surface
    depends_on: [probe]
  - id: reproduce
    title: Add a failing test, and no fix, for this bug
    depends_on: [diagnosis]
    steps:
      - id: write-test
        skill: bug-reproduction
        depends_on: [diagnosis]
        unless: reproduction
      - id: fails-before
        skill: reproduction-fails
        depends_on: [write-test]
  - id: fix
    skill: bug-fix
    depends_on: [diagnosis, reproduce]
  - id: passes-after
    skill: reproduction-passes
    depends_on: [fix]
    uses: {before: nodes.fails-before}
