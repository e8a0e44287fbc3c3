"""The agent's memory: what a run adds to the plan store, and what a planner is shown of earlier runs.

All of it stays within a scope. Runs without one share a scope of their own.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import attrs

from pacc.agent.prompt_files import abridged
from pacc.agent.result_shapes import describe_results
from pacc.agent.results import AgentResult
from pacc_runtime.journal.entries import StoredPlan
from pacc_runtime.journal.journal import PlanStore
from pacc_runtime.journal.samples import is_sampled
from pacc_runtime.result import Result
from pacc_runtime.tools.spec import ToolSpec
from pacc_runtime.values import Json

# How many successes, and how many failures, are recalled from among the latest `_SEARCHED` of each.
_RECALLED = 2
_SEARCHED = 2_000
_LEAST_SIMILARITY = 0.3
_RECALLED_LENGTH = 2_000
_WORD = re.compile(r"[^\W\d_]+")


def plans_to_store(result: Result, scope: str | None) -> list[StoredPlan]:
    if not isinstance(result, AgentResult) or result.run_id is None:
        return []
    return [
        StoredPlan(
            run_id=result.run_id,
            version=each.version,
            parent=each.version - 1 or None,
            created=datetime.now(UTC),
            goal=result.goal,
            status=each.status,
            plan=each.plan,
            findings=list(each.findings),
            untrusted=each.untrusted,
            scope=scope,
        )
        for each in result.plans
    ]


def recall(store: PlanStore, goal: str, scope: str | None) -> list[Json]:
    """The successes and failures whose goals share the most words with this one. Among equals, the newer wins.

    A plan that untrusted text could have shaped is never recalled, or that text would outlive its run.
    """
    words = _words(goal)
    recalled: list[Json] = []
    for status in ("completed", "failed"):
        latest = store.trusted_goals(status, _SEARCHED, scope)
        ranked = sorted(((_similarity(words, _words(other)), row) for row, other in latest), reverse=True)
        for similarity, row in ranked[:_RECALLED]:
            if similarity >= _LEAST_SIMILARITY:
                recalled += (_memory(_from_the_start(store, stored)) for stored in store.at_row(row))
    return recalled


def _from_the_start(store: PlanStore, stored: StoredPlan) -> StoredPlan:
    """A success that took rounds is recalled by its first. The last reads values that a new run lacks."""
    if stored.status != "completed" or stored.parent is None:
        return stored
    rounds = (
        each for each in store.plans(stored.run_id) if each.status == "continued" and not each.untrusted
    )
    first = min(rounds, key=lambda each: each.version, default=stored)
    return attrs.evolve(stored, plan=first.plan)


def recall_shapes(store: PlanStore, tools: Mapping[str, ToolSpec], scope: str | None) -> dict[str, str]:
    """How the latest results looked of the tools that do not say."""
    shapes = {}
    for name, samples in store.samples(lambda name: name in tools and is_sampled(tools[name]), scope).items():
        untrusted = bool(tools[name].untrusted) or any(sample.untrusted for sample in samples)
        shapes[name] = describe_results(
            tools[name], [sample.value for sample in samples], untrusted=untrusted
        )
    return shapes


def _memory(stored: StoredPlan) -> Json:
    return {
        "goal": abridged(stored.goal, 300),
        "plan": abridged(stored.plan, _RECALLED_LENGTH),
        "status": stored.status,
        "findings": [abridged(finding, 300) for finding in stored.findings[:3]],
        "tools": list(dict.fromkeys(_called_tools(stored.plan))),
    }


def _called_tools(part: Json) -> Iterator[str]:
    if isinstance(part, dict):
        names = [part.get("tool"), *(part["tools"] if isinstance(part.get("tools"), list) else ())]
        yield from (name for name in names if isinstance(name, str))
        part = [inner for key, inner in part.items() if key not in ("args", "value")]
    if isinstance(part, list):
        for inner in part:
            yield from _called_tools(inner)


def _words(text: str) -> set[str]:
    """Scripts that are written without spaces give long runs, which are compared by their pairs of characters."""
    words = set()
    for word in _WORD.findall(text[:_RECALLED_LENGTH].casefold()):
        words |= {word} if word < "\u0e00" else {word[i : i + 2] for i in range(len(word))}
    return words


def _similarity(first: set[str], second: set[str]) -> float:
    return len(first & second) / (len(first | second) or 1)
