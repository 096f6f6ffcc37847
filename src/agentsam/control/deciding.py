"""Which approval a decision is about. A yes never lands on a tree that its giver has not seen."""

from agentsam.contracts.approval import TreeApproval
from agentsam.contracts.errors import AgentsamError
from agentsam.store.database import Tx
from agentsam.store.reading import queries, questions
from agentsam.store.reading.questions import StoredQuestion

_MOST = 10_000
_SHORTEST_TREE = 7


def approval_of_tree(tx: Tx, run_id: str, wait: str | None, tree: str) -> str:
    """The id of the approval for `tree`, which may be the start of a tree's id."""
    asked = [q for q in _asked(tx, run_id) if wait in (None, q.id, q.name)]
    pending = [question for question in asked if question.status == "pending"]
    # With nothing pending, it is a repeat of a decision, which the store answers as one.
    meant = [question for question in pending or asked if _names(tree, question)]
    if not meant:
        raise AgentsamError(
            "tree_changed",
            f"Run {run_id} asks for no approval of the tree {tree}; look at its change again.",
        )
    if pending and len(meant) > 1:
        listed = ", ".join(f"{question.id} ({question.name})" for question in meant)
        raise AgentsamError("wait_ambiguous", f"Several waits are open; name one: {listed}.")
    return meant[0].id


def approval_in_view(tx: Tx, run_id: str, by: str | None) -> str | None:
    """What a yes that names nothing stands for, or None where the store is to say.

    After someone else's decision on another tree, `by` may be thinking of that tree.
    """
    asked = _asked(tx, run_id)
    pending = [question for question in asked if question.status == "pending"]
    if len(pending) != 1 or not (now := TreeApproval.of(pending[0].request)):
        return None
    for question in asked:
        earlier = TreeApproval.of(question.request)
        if not earlier or not question.decision or earlier.tree == now.tree:
            continue
        if (other := question.decision.get("by")) != by:
            raise AgentsamError(
                "tree_unseen",
                f"The work has changed since {other or 'someone else'} decided on it. Read the"
                f" change, and then approve its tree by name: {now.tree[:12]}.",
            )
        break
    return pending[0].id


def _asked(tx: Tx, run_id: str) -> list[StoredQuestion]:
    """Of the run and its descendants, newest first."""
    run, *_ = members = queries.tree(tx, run_id)
    ids = {member.id for member in members}
    return [q for q in questions.approvals(tx, run.root_id, "all", _MOST) if q.run_id in ids]


def _names(tree: str, question: StoredQuestion) -> bool:
    """A workflow's own approval may name a `tree` too."""
    action = question.request["action"]
    own = action.get("tree") if isinstance(action, dict) else None
    is_start = isinstance(own, str) and len(tree) >= _SHORTEST_TREE and own.startswith(tree.lower())
    return own == tree or is_start
