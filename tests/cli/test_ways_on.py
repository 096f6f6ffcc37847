"""A run that has spent a budget is offered only a way on that works."""

import pytest

from agentsam.cli.ways_on import next_steps
from agentsam.contracts.policies import Budget
from tests.support.tasks import FIXED, IS_FIXED, Sample, write


@pytest.fixture
def sample(tmp_path):
    sample = Sample(tmp_path)
    sample.model.write(write("calc.py", FIXED))
    yield sample
    sample.close()


def way_on(sample, execution):
    assert (
        sample.run({"execution": execution}, gates=[IS_FIXED])["stopReason"] == "budget_exhausted"
    )
    *_, line = next_steps(sample.control.get(sample.id), sample.control.receipt(sample.id))
    return line


@pytest.mark.slow
def test_a_limit_of_the_whole_run_is_raised_by_its_own_flag(sample):
    assert way_on(sample, {"budget": {"maxToolCalls": 0}}).endswith(" --max-tool-calls N")
    sample.id = sample.control.retry(sample.id, Budget(max_tool_calls=5))
    assert sample.work()["stopReason"] == "accepted"


def test_a_limit_that_has_no_flag_is_named(sample):
    nodes = [{"id": name, "objective": "Mend", "inputs": []} for name in "ab"]
    said = way_on(sample, {"strategy": "fanout", "nodes": nodes, "budget": {"maxChildRuns": 0}})
    assert said.startswith("A retry cannot raise max_child_runs.")


def test_a_nodes_own_limit_is_not_offered_to_a_retry(sample):
    node = {"id": "fix", "objective": "Mend", "execution": {"budget": {"maxModelCalls": 1}}}
    said = way_on(sample, {"strategy": "sequence", "nodes": [node]})
    assert said.startswith("A retry cannot raise one part's own max_model_calls.")


def test_a_limit_in_dollars_is_not_offered_where_the_price_is_unknown(sample):
    task = {"execution": {"budget": {"maxCost": 100}}}
    sample.run(task, gates=[IS_FIXED], agent_command="echo more >> calc.py")
    *_, line = next_steps(sample.control.get(sample.id), sample.control.receipt(sample.id))
    assert "without a price" in line
