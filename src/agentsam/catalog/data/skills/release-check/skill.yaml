schema: agentsam.skill.v1
id: release-check
name: Check the release
version: 1
objective: Show that this version is new, and work out where it will appear.
inputs:
  required:
    - name: package
      description: The `package` field of package-quality's output.
  optional:
    - name: url
      description: Answers 200 once the release is there; {name} and {version} are filled in. By default PyPI's or npm's.
tools:
  required: [filesystem.read, network]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: release.v1
execution:
  check: release
