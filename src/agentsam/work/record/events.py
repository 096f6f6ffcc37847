"""The journal's event types from which a task's state and receipt are folded."""

PLANNED = "work.planned"
NODE = "node.state"
EVIDENCE = "evidence.recorded"
FEEDBACK = "feedback.recorded"
JUDGED = "acceptance.evaluated"
CONFLICT = "conflict.recorded"
RESULT = "work.result"
CAVEAT = "caveat.recorded"

# Lines of the checklist that are no node. No node's id has a colon.
START = ":start"
DELIVERY = ":delivery"
