"""The journal's event types from which a task's state and receipt are folded."""

PLANNED = "work.planned"
NODE = "node.state"
EVIDENCE = "evidence.recorded"
FEEDBACK = "feedback.recorded"
JUDGED = "acceptance.evaluated"
CONFLICT = "conflict.recorded"
RESULT = "work.result"
CAVEAT = "caveat.recorded"
DECISION = "decision.recorded"
GRANT = "revisions.granted"

# Of the runs that are made of tasks.
CHOSEN = "attempt.chosen"
PULL_REQUEST = "pull_request.seen"
DECISION_TASK = "decision"
"""The name of the child that puts the best attempt to a person."""

# Lines of the checklist that are no node. No node's id has a colon.
START = ":start"
DELIVERY = ":delivery"
