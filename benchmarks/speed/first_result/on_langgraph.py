"""The three-step plan, in LangGraph."""

from typing import TypedDict

from langgraph.graph import START, StateGraph


class Value(TypedDict):
    x: int


def add_one(state: Value) -> Value:
    return {"x": state["x"] + 1}


graph = StateGraph(Value).add_sequence([(name, add_one) for name in "abc"]).add_edge(START, "a")
print(graph.compile().invoke({"x": 0})["x"], flush=True)
