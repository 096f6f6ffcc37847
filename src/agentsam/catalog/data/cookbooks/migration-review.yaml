schema: agentsam.cookbook.v1
id: migration-review
version: 1
name: Review migrations
description: Apply SQL migrations to a scratch database, and flag destructive ones. Needs no model.
steps:
  - id: migrate
    skill: migration-check
feedback:
  maxRevisions: 0
