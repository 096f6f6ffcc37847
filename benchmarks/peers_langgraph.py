"""LangGraph's side of engine.py. It has no worker, so the process that submits does the work."""

import time
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    number: int


def increment(state):
    return {"number": state["number"] + 1}


def runs_per_second(folder, count):
    builder = StateGraph(State).add_sequence([(name, increment) for name in "abc"])
    with SqliteSaver.from_conn_string(f"{folder}/langgraph.db") as saver:
        saver.conn.execute("PRAGMA synchronous = FULL")
        graph = builder.add_edge(START, "a").compile(checkpointer=saver)

        def invoke(number):
            config = {"configurable": {"thread_id": str(number)}}
            assert graph.invoke({"number": number}, config, durability="sync") == {
                "number": number + 3
            }

        invoke(-1)
        began = time.time()
        for number in range(count):
            invoke(number)
        return count / (time.time() - began)
