"""A person's decisions on the calls that a stored run waits for, on either engine.

A decision names its call, or leaves the name out when only one call waits, or covers `all` that wait. Approving or
resolving `all` never covers a write that would be repeated: that is always asked for by name.
"""

import time
from collections.abc import Mapping

import attrs

from pacc.engine.header import Header
from pacc.engine.options import BY_NAME, DEFAULT_JOURNAL, NAME, StrPath, as_json
from pacc.engine.runs import replayed
from pacc.engine.store import RunStore, open_store
from pacc.engine.temporal.settings import Temporal
from pacc.model import ABSENT
from pacc.runnable import real_tools
from pacc_runtime.decisions import APPROVABLE, RESOLVABLE
from pacc_runtime.errors import AlreadyDecided, OptionError, UsageError
from pacc_runtime.machine.commands import Attribution, Outcome
from pacc_runtime.options import TEXT, check_kinds, refuse_inside_gateway
from pacc_runtime.schemas import schema_faults
from pacc_runtime.suggest import listed, suggestion
from pacc_runtime.tools.results import ResultError, to_result
from pacc_runtime.values import Json, well_formed


def approve(
    run_id: str,
    call: str | None = None,
    *,
    args: Mapping[str, object] | None = None,
    all: bool = False,
    tool: str | None = None,
    by: str | None = None,
    note: str | None = None,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> list[str]:
    """Let a waiting call run, or `all` of them, or all of one `tool`. Returns their ids.

    `args` changes arguments that the tool declares `editable`. `by` and `note` are kept with the decision.

    `resume` then continues a local run; one on Temporal goes on by itself.
    """
    check_kinds({"args": args}, {"args": BY_NAME.or_none()})
    edits = as_json(args or {}, "`args`")
    decision = Outcome("approved", {"args": edits} if edits else None, attribution=attributed(by, note))
    with open_store(journal, engine) as store:
        calls = _choose(store, run_id, call, all, tool, _without_repeats(APPROVABLE))
        if edits:
            check_edits(store, run_id, calls, edits)
        store.decide(run_id, dict.fromkeys(calls, decision), APPROVABLE)
    return calls


def deny(
    run_id: str,
    call: str | None = None,
    *,
    reason: str = "",
    all: bool = False,
    tool: str | None = None,
    by: str | None = None,
    note: str | None = None,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> list[str]:
    """Fail a waiting call without running it, or `all` of them, or all of one `tool`. Returns their ids.

    The `reason` is in the step's error, which the plan and a planner can read. `by` and `note` are only for the record.
    """
    decision = Outcome("denied", message=well_formed(reason), attribution=attributed(by, note))
    with open_store(journal, engine) as store:
        calls = _choose(store, run_id, call, all, tool, APPROVABLE)
        store.decide(run_id, dict.fromkeys(calls, decision), APPROVABLE)
    return calls


def resolve(
    run_id: str,
    call: str | None = None,
    *,
    result: object = ABSENT,
    retry: bool = False,
    fail: bool = False,
    all: bool = False,
    tool: str | None = None,
    by: str | None = None,
    note: str | None = None,
    journal: StrPath = DEFAULT_JOURNAL,
    engine: Temporal | None = None,
) -> list[str]:
    """Settle a write whose outcome is unknown: give the `result` that it had, `retry` it, or `fail` it.

    With `all`, it settles every such write alike, or those of one `tool`. Returns their ids.
    """
    decision = resolution(result, retry, fail)
    with open_store(journal, engine) as store:
        calls = _choose(store, run_id, call, all, tool, _without_repeats(RESOLVABLE))
        resolve_each(store, run_id, dict.fromkeys(calls, decision), by, note)
    return calls


def attributed(by: str | None, note: str | None) -> Attribution:
    refuse_inside_gateway()
    check_kinds({"by": by, "note": note}, {"by": NAME.or_none(), "note": TEXT.or_none()})
    return Attribution(time.time(), by, note or None)


def resolution(result: object, retry: bool, fail: bool) -> Outcome:
    if (result is not ABSENT) + retry + fail != 1:
        raise UsageError("Give exactly one of `result`, `retry` and `fail`.")
    if result is ABSENT:
        return Outcome("approved" if retry else "denied")
    try:
        return Outcome("returned", to_result(result))
    except ResultError as error:
        raise UsageError(str(error)) from None


def resolve_each(
    store: RunStore,
    run_id: str,
    decisions: Mapping[str, Outcome],
    by: str | None = None,
    note: str | None = None,
    seen: Mapping[str, Json] | None = None,
) -> None:
    """Later steps were checked against the tool's result type, so a person's stand-in has to fit it too."""
    attribution = attributed(by, note)
    decisions = {call: attrs.evolve(each, attribution=attribution) for call, each in decisions.items()}
    if results := {call: each.value for call, each in decisions.items() if each.kind == "returned"}:
        history = store.history(run_id)
        tools = real_tools(Header.of(history).runnable)
        for call, question in history.open_questions().items():
            if call not in results or question["reason"] not in RESOLVABLE:
                continue
            tool = tools[question["tool"]]
            if faults := schema_faults(tool.output_schema, results[call]):
                raise UsageError(
                    f"That is not a result that `{tool.name}` could have given for `{call}`. {' '.join(faults)}"
                )
    store.decide(run_id, decisions, RESOLVABLE, seen)


def check_edits(store: RunStore, run_id: str, calls: list[str], edits: dict[str, Json]) -> None:
    """The run checks them again, but by then a slip of the hand would fail the call."""
    history = store.history(run_id)
    tools = real_tools(Header.of(history).runnable)
    chosen = set(calls) - store.decisions(run_id).keys()
    for waiting in replayed(history).result().waiting:
        if waiting.call not in chosen or waiting.reason not in APPROVABLE:
            continue
        if fixed := [name for name in edits if name not in waiting.editable]:
            allowed = (
                f"Only {listed(waiting.editable)} can."
                if waiting.editable
                else f"This call of `{waiting.tool}` has no `editable` arguments."
            )
            raise UsageError(f"{listed(fixed)} of `{waiting.call}` cannot be changed. {allowed}")
        if faults := schema_faults(tools[waiting.tool].input_schema, waiting.args | edits):
            raise UsageError(f"Those arguments do not fit `{waiting.tool}`. {' '.join(faults)}")


def _without_repeats(reasons: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(reason for reason in reasons if reason != "repeat")


def _choose(
    store: RunStore, run_id: str, call: str | None, every: bool, tool: str | None, reasons: tuple[str, ...]
) -> list[str]:
    """The calls to decide. `reasons` are those that `all` covers."""
    if call is not None and every:
        raise OptionError(["all"], "covers every waiting call, so it takes no call's id.")
    if tool is not None and not every:
        raise OptionError(["tool", "all"], "go together: the one narrows the other.")
    if call is not None:
        return [well_formed(call)]
    history, decided = store.history(run_id), store.decisions(run_id)
    waiting = {
        each: question
        for each, question in history.open_questions().items()
        if each not in decided and question["reason"] in (*APPROVABLE, *RESOLVABLE)
    }
    if every:
        known = {
            *real_tools(Header.of(history).runnable),
            *(question["tool"] for question in waiting.values()),
        }
        if tool is not None and tool not in known:
            raise UsageError(
                f"The run `{run_id}` has no tool `{tool}`.{suggestion(tool, sorted(known), 'tools')}"
            )
        return [each for each, q in waiting.items() if q["reason"] in reasons and tool in (None, q["tool"])]
    if not waiting:
        # A decision that is sent twice is told so, as it is when it names its call.
        was_asked = decided or any(entry.kind in ("approved", "denied") for entry in history.entries)
        error = AlreadyDecided if was_asked else UsageError
        raise error(f"No call waits in the run `{run_id}`.")
    if len(waiting) > 1:
        raise UsageError(
            f"{len(waiting)} calls wait in the run `{run_id}`: {listed(waiting)}. "
            "Name one, or pass `--all` (in Python, `all=True`)."
        )
    return list(waiting)
