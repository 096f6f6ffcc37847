schema: agentsam.skill.v1
id: await-release
name: Wait for the registry
version: 1
objective: Poll until the registry serves the release.
inputs:
  required:
    - name: address
      description: A URL that answers 200 once it does.
  optional:
    - name: timeout
      description: How long to wait for the registry.
      type: duration
      default: 1h
tools:
  required: [network]
execution:
  check: published
