schema: agentsam.cookbook.v1
id: ui-polish
version: 1
name: Polish a page
description: Change how a page looks, with screenshots from before and after for a person to judge.
inputs:
  - {name: request, description: Say how the page should look.}
steps:
  - id: before
    title: Screenshots before
    skill: screenshots
    with: {before: null}
  - id: polish
    skill: ui-change
    depends_on: [before]
  - id: after
    title: Screenshots after
    skill: screenshots
    depends_on: [polish]
    uses: {before: nodes.before}
  - id: verdict
    approval: Accept the look in the run's screenshots
acceptance:
  require: [after, verdict]
feedback:
  maxRevisions: 4
