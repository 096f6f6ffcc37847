schema: agentsam.cookbook.v1
id: repo-audit
version: 1
name: Audit the repository
description: Audit files, dependencies and brand in parallel, and show where the project contradicts itself. Needs no model.
failurePolicy: collect_all
steps:
  - id: files
    skill: repo-audit
  - id: dependencies
    skill: dependency-audit
  - id: brand
    skill: brand-compliance
    when: file:policy
  - id: manifest
    title: Read the manifest
    skill: project-facts
    with: {source: manifest}
  - id: documents
    title: Read the licence and changelog
    skill: project-facts
    with: {source: documents}
  - id: code
    title: Read the version in the code
    skill: project-facts
    with: {source: code}
  - id: report
    title: Combine the findings
    reduce: surface
    depends_on: [files, dependencies, brand, manifest, documents, code]
feedback:
  maxRevisions: 0
