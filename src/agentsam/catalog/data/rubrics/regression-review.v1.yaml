schema: agentsam.rubric.v1
id: regression-review.v1
version: 1
description: What must be no worse than in the baseline.
criteria:
  - id: no-lost-tests
    description: What passed in the baseline passes
  - id: no-worse-metrics
    description: No metric is worse than the baseline allows
