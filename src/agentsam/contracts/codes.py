"""Every error code, with its retry class, its HTTP status and the exit status of a command.

A test holds the source and docs/reference/commands.md to this table. After a change, run
`python -m tests.docs.drawn`.
"""

from enum import StrEnum
from typing import NamedTuple

OK, FAILED, BAD_INPUT, WAITING = 0, 1, 2, 3


class RetryClass(StrEnum):
    TRANSIENT = "transient"  # the only class that is retried without being asked
    WAIT = "wait"
    REPLAN = "replan"
    TERMINAL = "terminal"


class Meaning(NamedTuple):
    retry_class: RetryClass
    """Unless the place that raises it knows better."""
    http_status: int
    exit_status: int


CODES = {
    # What was asked is wrong, and nothing was done.
    "auth_missing": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "input_invalid": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "objective_required": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "run_ambiguous": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "schema_unsupported": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "unknown_workflow": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "value_not_json": Meaning(RetryClass.TERMINAL, 400, BAD_INPUT),
    "unauthorized": Meaning(RetryClass.TERMINAL, 401, BAD_INPUT),
    "forbidden": Meaning(RetryClass.TERMINAL, 403, BAD_INPUT),
    "approval_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "artifact_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "dead_letter_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "parent_run_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "route_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "run_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "schedule_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "token_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "tree_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "wait_not_found": Meaning(RetryClass.TERMINAL, 404, BAD_INPUT),
    "method_not_allowed": Meaning(RetryClass.TERMINAL, 405, BAD_INPUT),
    "already_exists": Meaning(RetryClass.TERMINAL, 409, BAD_INPUT),
    "wait_ambiguous": Meaning(RetryClass.TERMINAL, 409, BAD_INPUT),
    "payload_too_large": Meaning(RetryClass.TERMINAL, 413, BAD_INPUT),
    # The state of a run or a repository forbids it.
    "approval_already_decided": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "approval_expired": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "budget_exhausted": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "conflict": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "input_already_given": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "input_expired": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "limit_exceeded": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "parent_run_already_suspended": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "parent_run_terminal": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "run_terminal": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "tree_changed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "tree_unseen": Meaning(RetryClass.TERMINAL, 409, FAILED),
    # How work ends. These are found in a run's error, and seldom in a reply.
    "agent_failed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "approval_denied": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "blocked": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "cancelled": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "child_failed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "external_wait_timeout": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "hook_failed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "idle_retention_ttl": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "needs_human": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "output_invalid": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "policy_blocked": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "regressed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "rejected": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "revision_limit": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "run_deadline": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "step_timeout": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "tool_call_timeout": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "tool_failed": Meaning(RetryClass.TERMINAL, 409, FAILED),
    "turn_skipped": Meaning(RetryClass.TERMINAL, 409, FAILED),
    # A fault in this program, or in a workflow's code.
    "acp_request_failed": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "execution_failed": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "function_not_found": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "lease_lost": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "lease_timeout": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "process_crashed": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "process_spawn_failed": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "script_missing": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "step_changed": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "step_repeated": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "store_corrupt": Meaning(RetryClass.TERMINAL, 500, FAILED),
    "supervisor_lost": Meaning(RetryClass.TERMINAL, 500, FAILED),
    # Another program or a service refuses, and asking again would not help.
    "auth_invalid": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "embedding_failed": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "forge_refused": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "git_failed": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "permission_denied": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "persistence_failed": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "provider_credential_invalid": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "provider_model_not_found": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "provider_request_invalid": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "quota_exhausted": Meaning(RetryClass.TERMINAL, 502, FAILED),
    "unsupported_operation": Meaning(RetryClass.TERMINAL, 502, FAILED),
    # Out of service until someone acts.
    "breaker_open": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "index_unavailable": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_busy": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_foreign": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_full": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_read_only": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_too_new": Meaning(RetryClass.TERMINAL, 503, FAILED),
    "store_unavailable": Meaning(RetryClass.TERMINAL, 503, FAILED),
    # It may pass.
    "mcp_unavailable": Meaning(RetryClass.TRANSIENT, 502, FAILED),
    "provider_unavailable": Meaning(RetryClass.TRANSIENT, 502, FAILED),
    "transport_unreachable": Meaning(RetryClass.TRANSIENT, 502, FAILED),
    "upstream_invalid_response": Meaning(RetryClass.TRANSIENT, 502, FAILED),
    "rate_limited": Meaning(RetryClass.TRANSIENT, 503, FAILED),
    "runtime_unavailable": Meaning(RetryClass.TRANSIENT, 503, FAILED),
    "model_call_timeout": Meaning(RetryClass.TRANSIENT, 504, FAILED),
    "timeout": Meaning(RetryClass.TRANSIENT, 504, FAILED),
    # The same step would fail again, but another plan may not.
    "capability_unavailable": Meaning(RetryClass.REPLAN, 409, FAILED),
    "command_failed": Meaning(RetryClass.REPLAN, 409, FAILED),
    "context_window_exceeded": Meaning(RetryClass.REPLAN, 409, FAILED),
    "precondition_failed": Meaning(RetryClass.REPLAN, 409, FAILED),
    "repository_changed": Meaning(RetryClass.REPLAN, 409, FAILED),
    # For a step to raise when it depends on something that has not happened yet.
    "approval_required": Meaning(RetryClass.WAIT, 409, FAILED),
    "dependency_pending": Meaning(RetryClass.WAIT, 409, FAILED),
    "external_pending": Meaning(RetryClass.WAIT, 409, FAILED),
    "input_required": Meaning(RetryClass.WAIT, 409, FAILED),
}


def meaning_of(code: str) -> Meaning:
    """A user's workflow, or a newer server, may have codes of its own."""
    return CODES.get(code) or CODES["execution_failed"]
