schema: agentsam.rubric.v1
id: migration-review.v1
version: 1
description: What migrations must show.
criteria:
  - id: applies
    description: Every migration applies, in order, to a new database
  - id: keeps-data
    description: None destroys data without saying so
