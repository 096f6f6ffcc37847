schema: agentsam.cookbook.v1
id: package-release
version: 1
name: Release a package
description: Check a package, ask for approval, run your publish command, and wait until the registry has it.
steps:
  - id: quality
    skill: package-quality
  - id: release
    skill: release-check
    uses: {package: nodes.quality.package}
  - id: approval
    approval: Publish this release?
then:
  - id: publish
    skill: publish
  - id: published
    skill: await-release
    uses: {address: nodes.release.url}
feedback:
  maxRevisions: 0
