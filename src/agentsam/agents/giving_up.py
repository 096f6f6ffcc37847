"""The honest way out. An agent that has none is far more likely to cheat on a hopeless task."""

from agentsam.agents.context import AgentContext
from agentsam.agents.conversation import clip
from agentsam.agents.spec import AgentSpec
from agentsam.agents.tools.tool import WORDS, Tool, ToolResult, takes

VARIABLE = "AGENTSAM_BLOCKED_FILE"
_MAX_REASON_CHARACTERS = 4000
_OFFER = (
    "If you have tried and the task cannot be done honestly (it contradicts its checks, or"
    " something that it needs is missing), do not work around that: {how}. A person will read it."
)


def offer(spec: AgentSpec) -> str:
    if spec.built_in:
        return _OFFER.format(how="call give_up with the reason")
    return _OFFER.format(how=f'write the reason with `echo "REASON" > "${VARIABLE}"`, and stop')


def reason_in(context: AgentContext, text: str) -> str:
    return clip(context.redact(text).strip(), _MAX_REASON_CHARACTERS) or "It gave no reason."


async def _give_up(context: AgentContext, reason: str) -> ToolResult:
    reason = reason_in(context, reason)
    return ToolResult("Received.", answer=reason, gave_up=reason)


TOOL = Tool("give_up", "Stop, if the task cannot be done.", takes({"reason": WORDS}), _give_up)
