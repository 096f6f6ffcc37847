"""Seeded property tests of the contracts, the compiler and the planner."""

import contextlib
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentsam import AgentsamError
from agentsam.contracts.authored import dotted, parse_authored
from agentsam.contracts.graph import Action, WorkGraph
from agentsam.contracts.task import Task
from agentsam.work.compile.validation import checked_graph
from agentsam.work.strategies.planner import least_cost

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)
facts = st.dictionaries(st.sampled_from("abcd"), st.booleans(), max_size=2)


@seeded
@given(facts, facts, st.lists(st.tuples(st.integers(0, 5), facts, facts), max_size=5))
@pytest.mark.slow
def test_a_plan_works_and_no_order_of_actions_is_cheaper(state, goal, moves):
    actions = {
        f"a{n}": Action(id=f"a{n}", cost=cost, preconditions=needs, effects=gives)
        for n, (cost, needs, gives) in enumerate(moves)
    }

    def cost_of(order):
        now = dict(state)
        for action in map(actions.get, order):
            if not action.preconditions.items() <= now.items():
                return None
            now |= action.effects
        return sum(actions[name].cost for name in order) if goal.items() <= now.items() else None

    orders = (order for n in range(len(actions) + 1) for order in permutations(actions, n))
    costs = [cost for cost in map(cost_of, orders) if cost is not None]
    plan = least_cost(state, goal, list(actions.values()))
    if plan is None:
        assert not costs
    else:
        assert cost_of(plan) is not None
        assert all(cost_of(plan) <= cost for cost in costs)


@st.composite
def dependencies(draw):
    count = draw(st.integers(1, 8))
    needs = {n: draw(st.sets(st.integers(0, n - 1))) if n else set() for n in range(count)}
    return {f"n{n}": [f"n{m}" for m in needs[n]] for n in draw(st.permutations(range(count)))}


@seeded
@given(dependencies())
def test_a_compiled_graph_runs_each_node_once_and_after_those_that_it_needs(needs):
    nodes = [{"id": name, "objective": "Do", "dependsOn": before} for name, before in needs.items()]
    task = Task.model_validate(
        {"objective": "Do", "execution": {"strategy": "graph", "nodes": nodes}}
    )
    graph = checked_graph(task)
    done = []
    for layer in graph.nodes[0].nodes:
        together = layer.nodes or [layer]
        for node in together:
            assert set(needs[node.id]) <= set(done)
            bound = {b.source for b in node.inputs if b.source.startswith("nodes.")}
            assert bound == {f"nodes.{name}" for name in needs[node.id]}
        done += [node.id for node in together]
    assert sorted(done) == sorted(needs)
    assert WorkGraph.model_validate(graph.to_wire()) == graph


names = st.sampled_from(["a", "b", "c", "work"])
sources = st.sampled_from(
    ["nodes.a", "nodes.b.x", "nodes.", "item", "diff", "task.inputs", "file:", ""]
)
policies = st.fixed_dictionaries(
    {},
    optional={"command": names, "over": sources, "wait": st.just({"event": "{{a}}"})},
)
loose_nodes = st.recursive(
    st.just([]),
    lambda inner: st.lists(
        st.fixed_dictionaries(
            {"id": names, "objective": st.just("Do"), "nodes": inner},
            optional={
                "strategy": st.sampled_from(["sequence", "fanout", "reduce", "review"]),
                "kind": st.sampled_from(["test", "approval", "aggregate", "review"]),
                "dependsOn": st.lists(names, max_size=1),
                "inputs": st.lists(
                    st.fixed_dictionaries({"name": names, "from": sources}), max_size=1
                ),
                "execution": policies,
            },
        ),
        max_size=2,
    ),
    max_leaves=4,
)


@settings(seeded, max_examples=300)
@given(st.sampled_from(["single", "sequence", "fanout", "map_reduce", "graph"]), loose_nodes)
def test_any_task_compiles_to_an_explicit_graph_or_is_refused_in_words(strategy, nodes):
    data = {
        "objective": "Do",
        "commands": {"a": "true"},
        "execution": {"strategy": strategy, "nodes": nodes},
    }
    with contextlib.suppress(AgentsamError):
        for node in checked_graph(parse_authored(Task, data, dotted)).nodes[0].walk():
            assert None not in (node.kind, node.inputs, node.output)
