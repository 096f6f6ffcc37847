- id: agentsam-check
  name: agentsam check
  description: Refuses a push unless a test fails without the change and passes with it.
  entry: agentsam check --hook pre-commit
  language: python
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  minimum_pre_commit_version: 3.2.0
