schema: agentsam.skill.v1
id: package-quality
name: Package quality
version: 1
objective: Verify that a Python or npm package builds, installs in a clean place, passes its tests, is documented and declares what it imports.
inputs:
  optional:
    - name: package_path
      description: The package's folder in the repository.
      default: .
    - name: ecosystem
      description: python or npm, where the folder holds both.
    - name: test_command
      description: The tests, if not pytest or `npm test`. It runs in the package's folder.
    - name: test_requires
      description: More Python requirements for the tests.
      type: list
    - name: assume_declared
      description: Imports that something else provides, such as a plugin's host.
      type: list
    - name: strict
      description: Treat warnings as errors.
      type: flag
      default: false
tools:
  required: [filesystem.read, terminal.exec, network]
outputs:
  schema: agentsam.feedback.v1
acceptance:
  rubric: package-quality.v1
constraints:
  - Do not modify source files.
execution:
  check: package-quality
