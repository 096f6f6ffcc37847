schema: agentsam.skill.v1
id: project-facts
name: Read what the project says of itself
version: 1
objective: State the project's version, licence and name as one source gives them.
inputs:
  optional:
    - name: package_path
      description: The package's folder in the repository.
      default: .
    - name: source
      description: manifest, documents or code.
      default: manifest
tools:
  required: [filesystem.read]
outputs:
  schema: claims
execution:
  check: facts
