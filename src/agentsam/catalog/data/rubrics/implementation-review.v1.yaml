schema: agentsam.rubric.v1
id: implementation-review.v1
version: 1
description: What a reviewer asks of a change.
criteria:
  - id: correct
    description: It does what was asked, on edge cases and error paths too
  - id: safe
    description: It breaks no caller and trusts no input
  - id: focused
    description: It changes no more than it must, in the project's own style
    required: false
