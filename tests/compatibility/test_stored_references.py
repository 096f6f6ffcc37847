"""Runs store these functions as `module:function`, so none of them may move or be renamed."""

import pytest

from agentsam.engine import codec

STORED = [
    "agentsam.agents.tools.waiting:_redacted_json",
    "agentsam.knowledge.workflows:release_record",
    "agentsam.knowledge.workflows:release_vectors",
    "agentsam.pollers:_background_ended",
    "agentsam.pollers:command_exits",
    "agentsam.pollers:file_exists",
    "agentsam.pollers:http_status",
    "agentsam.pollers:json_field",
    "agentsam.system.background:remove",
    "agentsam.work.following.watching:has_changed",
    "agentsam.work.following.watching:has_ended",
    "agentsam.work.workflows:release_snapshots",
    "agentsam.work.workflows:seal_receipt",
]


@pytest.mark.parametrize("reference", STORED)
def test_a_function_that_runs_have_stored_is_still_found(reference):
    function = codec.dereference(reference)
    assert f"{function.__module__}:{function.__qualname__}" == reference
