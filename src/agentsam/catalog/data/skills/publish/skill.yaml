schema: agentsam.skill.v1
id: publish
name: Publish
version: 1
objective: Run your publish command on the tree that was approved.
inputs:
  required:
    - name: publish
      description: The command, such as `npm publish`. It runs at the top of a clean checkout.
  optional:
    - name: secrets
      description: Names of the environment variables that it needs.
      type: list
tools:
  required: [filesystem.read, terminal.exec, network]
execution:
  command:
    run: "{{publish}}"
    network: true
    secrets: ["{{secrets}}"]
