schema: agentsam.skill.v1
id: screenshots
name: Take screenshots
version: 1
objective: Photograph a page in a real browser, at each size.
inputs:
  required:
    - name: page
      description: An HTML file of the repository or, with `serve`, a URL on localhost.
  optional:
    - name: serve
      description: A command that serves the page.
    - name: sizes
      description: Window sizes.
      type: list
      default: [1280x800, 390x844]
    - name: before
      description: The output of an earlier step with this skill, to compare with.
tools:
  required: [filesystem.read, terminal.exec]
outputs:
  schema: agentsam.feedback.v1
execution:
  check: screenshots
