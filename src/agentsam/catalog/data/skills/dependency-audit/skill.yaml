schema: agentsam.skill.v1
id: dependency-audit
name: Dependency audit
version: 1
objective: Compare declared dependencies with used ones, and check package boundaries and licences.
inputs:
  optional:
    - name: package_path
      description: The package's folder in the repository.
      default: .
    - name: assume_declared
      description: Imports that something else provides, such as a plugin's host.
      type: list
    - name: boundaries
      description: Forbidden imports, each as `FOLDER -> MODULE_OR_FOLDER`.
      type: list
    - name: allow_licenses
      description: SPDX ids. If given, every installed dependency must be usable under them.
      type: list
    - name: deny_licenses
      description: SPDX ids that no installed dependency may need.
      type: list
    - name: strict
      description: Treat warnings as errors.
      type: flag
      default: false
tools:
  required: [filesystem.read]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: dependency-audit.v1
constraints:
  - Do not modify source files.
execution:
  check: dependency-audit
