"""What a hook may answer. An unknown or misplaced key fails the hook."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from agentsam.contracts.errors import invalid, suggestion
from agentsam.contracts.values import to_json
from agentsam.system.redaction import redact

REPLACES = {
    "modified_args": "tool_args",
    "modified_request": "request",
    "modified_result": "result",
    "modified_prompt": "prompt",
    "modified_transformed_prompt": "transformed_prompt",
}
"""The key of the input that each output replaces."""

_PERMISSION = ("allow", "deny", "ask")
_ON_ANY_HOOK: dict[str, Any] = {
    "permission_decision_reason": str,
    "additional_context": str,
    "reason": str,
    "user_notification": str,
    "session_summary": str,
    "suppress_output": bool,
    "retry_count": tuple(range(11)),
    "metadata": dict,
}
_ON_ONE_HOOK: dict[str, dict[str, Any]] = {
    "pre_tool_use": {"permission_decision": _PERMISSION, "modified_args": dict},
    "pre_model_use": {"permission_decision": _PERMISSION, "modified_request": dict},
    "post_tool_use": {"modified_result": object},
    "post_model_use": {"modified_result": object},
    "user_prompt_submitted": {"modified_prompt": str},
    "user_prompt_transformed": {"modified_transformed_prompt": str},
    "error_occurred": {"error_handling": ("retry", "skip", "abort")},
    "agent_stop": {"decision": ("allow", "block")},
    "session_end": {"cleanup_actions": list},
}


def check_output(hook: str, answer: Any) -> dict[str, Any]:
    output = {} if answer is None else json.loads(to_json(answer, "Its output"))
    if not isinstance(output, dict):
        raise invalid("Its output is not a JSON object.")
    allowed = _ON_ANY_HOOK | _ON_ONE_HOOK.get(hook, {})
    for key, value in output.items():
        if key not in allowed:
            raise invalid(f"{hook} cannot answer {key!r}.{suggestion(key, allowed)}")
        kind = allowed[key]
        if not (value in kind if isinstance(kind, tuple) else isinstance(value, kind)):
            raise invalid(f"{value!r:.80} is not a value that {key} can have.")
    return output


def redact_json(
    value: Any, names: Iterable[str] = (), rule: Callable[[str, Iterable[str]], str] = redact
) -> Any:
    """String by string, because JSON's escapes would hide a secret from `redact`."""
    if isinstance(value, dict):
        return {key: redact_json(item, names, rule) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_json(item, names, rule) for item in value]
    return rule(value, names) if isinstance(value, str) else value
