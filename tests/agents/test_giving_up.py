import pytest

from tests.agents.sample import FIX, FIXED, call, heard
from tests.support import require_program

GIVE_UP = call("give_up", reason="The two tests contradict each other.")
REASON = GIVE_UP["arguments"]["reason"]


@pytest.mark.parametrize("runtime", ["local", "sandbox"])
def test_a_command_is_offered_a_file_that_is_no_part_of_the_tree(sample, runtime):
    if runtime == "sandbox":
        require_program("bwrap")
    command = f'grep -q AGENTSAM_BLOCKED_FILE && echo {REASON} > "$AGENTSAM_BLOCKED_FILE"; exit 1'
    result = sample.run(command=command, runtime=runtime)
    assert (result.gave_up, result.failure, result.tree) == (REASON, None, sample.first_tree)
    assert sample.run(command="true", runtime=runtime).gave_up is None


def test_the_built_in_agent_has_the_tool_whatever_others_it_has(sample, model):
    sample.configure("[agent]\ntools = ['edit_file']")
    result = sample.run(model.write(FIX, GIVE_UP, "Never asked for."))
    assert (result.gave_up, result.text, sample.file(result)) == (REASON, REASON, FIXED)
    assert "call give_up" in model.requests()[0]["system"] and len(model.requests()) == 2


def test_a_successor_gives_up_for_all_and_a_co_worker_for_itself(sample, model):
    model.write(call("handoff", notes="Stuck."))
    assert sample.run(model.write(GIVE_UP, scope="successor")).gave_up == REASON
    model.write(call("spawn", name="part", task="A part."), call("join"), "Did it myself.")
    assert sample.run(model.write(GIVE_UP, when="A part.")).gave_up is None
    assert f"part gave up: {REASON}" in heard(model)[-1]
