"""The earlier goals and answers that a run follows on from.

Each run stores the turns that it was shown, so the next one reads a single record, and deleting an earlier run breaks
no conversation. An answer keeps its trust: a planner that is shown an untrusted one has read untrusted text, and so
its own answer is untrusted too.
"""

from itertools import accumulate
from typing import cast

from pacc.agent.loop import RunnableAgent
from pacc.agent.prompt_files import abridged
from pacc.agent.results import AgentResult
from pacc.engine.header import Header
from pacc.engine.options import NAME, RunOptions, is_stored
from pacc.engine.store import open_store
from pacc_runtime.drivers.replay import drain, restore
from pacc_runtime.errors import UsageError
from pacc_runtime.media import with_placeholders
from pacc_runtime.options import check_kinds
from pacc_runtime.values import Json, dump

_MAX_TURNS = 20
_GOAL_LENGTH = 4_000
_ANSWER_LENGTH = 16_000
_ALL_TURNS_LENGTH = 32_000


def turns_after(run_id: str, options: RunOptions) -> list[Json]:
    """The latest turns of the conversation that ends with this run, oldest first."""
    check_kinds({"after": run_id}, {"after": NAME})
    if not is_stored(options):
        raise UsageError("`after` needs the `journal=` or `engine=` that has the earlier run.")
    with open_store(options.get("journal"), options.get("engine")) as store:
        history = store.history(run_id)
    header = Header.of(history)
    if header.scope != options.get("scope"):
        # Neither its scope nor its kind is this caller's to know.
        raise UsageError(f"The run `{run_id}` has another scope, and `after` needs the same one.")
    if not isinstance(header.runnable, RunnableAgent):
        raise UsageError(f"`after` needs an agent's run, and `{run_id}` ran a plan without a goal.")
    machine = header.machine()
    restore(machine, history)
    drain(machine)
    result = cast(AgentResult, machine.result())
    earlier = header.runnable.settings.conversation
    # A goal that a guardrail kept from one planner must not reach the next.
    return _latest([*earlier, _turn(result)]) if result.goal_passed else earlier


def _turn(result: AgentResult) -> Json:
    """Spelt as JSON, so that no line of a text can pass for a line of the prompt. Errors may quote anything."""
    is_dry = any(plan.status == "planned" for plan in result.plans)
    has_answer = result.status == "completed" and not is_dry
    return {
        "goal": abridged(dump(result.goal), _GOAL_LENGTH),
        "status": "only planned" if is_dry else result.status,
        "answer": abridged(dump(with_placeholders(result.output)), _ANSWER_LENGTH) if has_answer else None,
        "untrusted": has_answer and result.untrusted,
    }


def _latest(turns: list[Json]) -> list[Json]:
    lengths = accumulate(len(each["goal"]) + len(each["answer"] or "") for each in reversed(turns))
    fitting = sum(length <= _ALL_TURNS_LENGTH for length in lengths)
    return turns[len(turns) - min(fitting, _MAX_TURNS) :]
