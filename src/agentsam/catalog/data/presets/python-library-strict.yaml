schema: agentsam.preset.v1
id: python-library-strict
version: 1
description: A typed Python library, with complete metadata and no warnings. Also fits build-feature and package-release.
cookbook: package-quality
inputs:
  ecosystem: python
  strict: true
require: [docs, imports, metadata]
