schema: agentsam.rubric.v1
id: brand-compliance.v1
version: 1
description: What the brand policy asks.
criteria:
  - id: naming
    description: No other party's mark is part of the product's identity
  - id: claims
    description: Nothing claims an affiliation that is not recorded
  - id: licensing
    description: Licences are valid SPDX and allowed
  - id: provenance
    description: Third-party material is recorded and attributed
