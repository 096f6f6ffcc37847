# agentsam run start --task examples/fix_with_review.yaml --input bug="What goes wrong" --model PROVIDER:NAME
objective: Fix the bug that is described in the input, and add a test that would have caught it
inputs:
  bug: Describe it with --input bug=...
commands:
  tests: python -m pytest -q
rubrics:
  real-fix:
    criteria:
      - {id: cause, description: It mends the cause and special-cases no input}
      - {id: tested, description: A new test fails without the fix}
acceptance:
  criteria:
    - {id: tests, description: The tests pass, evaluator: {type: command, commandRef: tests}}
    - {id: review, description: It is a real fix, evaluator: {type: review, rubricRef: real-fix}}
    - {id: owner, description: Merge it, evaluator: {type: human}}
feedback: {maxRevisions: 3, stopOnRepeatedFailure: true}
execution:
  budget: {maxModelCalls: 120}
