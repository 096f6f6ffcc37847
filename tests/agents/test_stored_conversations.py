"""Steps as 0.1.0 recorded them, replayed by today's agent with no model call repeated."""

import json
from dataclasses import asdict

import pytest

from agentsam.agents.conversation import ToolCall
from agentsam.agents.spec import AgentSpec
from agentsam.agents.tools.tool import ToolResult
from agentsam.agents.work import AgentResult
from agentsam.contracts.prompt import Prompt
from agentsam.runtimes.spec import RuntimeSpec
from agentsam.trees.snapshots import Snapshots
from tests.agents.mock_server import serving
from tests.agents.replies import messages
from tests.agents.sample import FIX, FIXED, attempt

EDIT = asdict(ToolCall("toolu_1", **FIX))
PARTS = [
    {
        "part_kind": "thinking",
        "content": "Hm.",
        "signature": "sealed",
        "provider_name": "anthropic",
    },
    {"part_kind": "tool-call", "tool_name": "edit_file", "tool_call_id": "toolu_1", "args": "{}"},
]
THOUGHT = json.dumps([{"kind": "response", "provider_name": "anthropic", "parts": PARTS}])
EDITED = "the edit's result"
STORED = {
    "reasoning": {"turn-1": {"calls": [EDIT], "native": THOUGHT}, "turn-1/tool-1": EDITED},
    "prose made into an edit": {
        "turn-1": {"text": FIXED},
        "turn-1/described": [EDIT],
        "turn-1/tool-1": EDITED,
    },
    "prose sent back": {
        "turn-1": {"text": "Use `a + b`."},
        "turn-1/described": [],
        "turn-2": {"calls": [EDIT]},
        "turn-2/tool-1": EDITED,
    },
}


@pytest.mark.parametrize("kind", STORED)
def test_its_edits_and_reasoning_are_kept(sample, kind):
    is_upgraded = False

    async def stored(
        run, spec: AgentSpec, prompt: Prompt, site: RuntimeSpec, read_only: bool
    ) -> AgentResult:
        if is_upgraded:
            return await attempt(run, spec, prompt, site, read_only)

        def record(value):
            if value != EDITED:
                return value
            tree = Snapshots(run.project, site.keep).with_files(
                site.start.tree, {"calc.py": FIXED.encode()}
            )
            return asdict(ToolResult("Edited calc.py.", tree=tree))

        for name, value in STORED[kind].items():
            await run.step(f"try/{name}", record, value)
        return await run.sleep("asleep", 60)

    sample.app.workflow(stored)
    with serving(messages("Done.")) as server:
        sample.start("anthropic:claude-sonnet-5-5", base_url=server.url, workflow=stored)
        sample.work()
        is_upgraded = True
        sample.work(60)
    (request,) = server.requests
    assert sample.file(sample.result()) == FIXED and "a + b" in str(request["messages"][-2])
    assert ("sealed" in str(request)) == (kind == "reasoning")
