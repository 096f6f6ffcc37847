schema: agentsam.rubric.v1
id: release.v1
version: 1
description: What must hold before a release is offered for approval.
criteria:
  - id: unpublished
    description: The registry does not have this version yet
  - id: recorded
    description: The release is committed and in the changelog
    required: false
