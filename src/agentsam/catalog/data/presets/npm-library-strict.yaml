schema: agentsam.preset.v1
id: npm-library-strict
version: 1
description: A typed npm library, with complete metadata and no warnings. Also fits build-feature and package-release.
cookbook: package-quality
inputs:
  ecosystem: npm
  strict: true
require: [docs, imports, metadata]
