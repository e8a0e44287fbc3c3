"""The agent's commands: `pacc ask`, and `pacc plans` for the plans that it has stored."""

import difflib
import io
import json
import os
from pathlib import Path
from typing import Any, cast

import click

from pacc.agent.api import prepare_agent
from pacc.agent.options import AgentOptions, Definition
from pacc.agent.results import AgentResult
from pacc.analysis.phrases import counted
from pacc.cli import options
from pacc.cli.options import current_policy, engine_options
from pacc.cli.output import Console, table
from pacc.cli.run import finish, read_inputs, watched
from pacc.engine.store import begin, open_store
from pacc.syntax.sources import read_plan
from pacc.syntax.text.printer import print_plan
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.entries import StoredPlan
from pacc_runtime.journal.journal import PlanStore
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import Json, shorten

# The least and the most ids that each action takes.
_ACTIONS = {"list": (0, 1), "show": (1, 1), "diff": (1, 2), "delete": (1, None)}

_planning_options = options.together(
    click.option("--planner-model", metavar="NAME", help="Default: --model."),
    click.option("--verifier-model", metavar="NAME", help="Default: --model."),
    click.option("--fallback-model", metavar="NAME", help="Default: --model."),
    click.option("--plan", metavar="FILE", help="Your own plan, in place of the first planner call."),
    click.option(
        "--input", "assignments", multiple=True, metavar="NAME=VALUE", help="A value that plans can use."
    ),
    click.option("--inputs", "inputs_file", metavar="FILE", help="A JSON object of such values."),
    click.option("--after", metavar="RUN", help="Show the planner the goals and answers up to that run."),
    click.option("--instructions", metavar="TEXT", help="Added to the planner's prompt."),
    click.option(
        "--context", multiple=True, metavar="TEXT|@FILE|URL", help="Shown to the planner. Repeatable."
    ),
    click.option(
        "--prefill", multiple=True, metavar="CALL", help="Runs first, for the planner to see: 'tool(a: 1)'."
    ),
    click.option(
        "--plan-source", metavar="CALL", help="Supplies the plan if the planner's reply holds none."
    ),
    click.option(
        "--form",
        type=click.Choice(["auto", "constrained", "json", "plan"]),
        help="How plans are asked for. Default: auto.",
    ),
    click.option(
        "--prompts", metavar="DIR", help="A folder of .jinja files that replace the shipped prompts."
    ),
    click.option(
        "--memory/--no-memory",
        default=None,
        help="Show the planner past plans for similar goals. Default: on.",
    ),
    click.option(
        "--max-repairs",
        type=int,
        metavar="N",
        help="Further tries for a plan that does not compile. Default: 2.",
    ),
    click.option("--max-replans", type=int, metavar="N", help="Default: 3."),
    click.option(
        "--max-rounds", type=int, metavar="N", help="Plans that may end with `continue`. Default: 8."
    ),
    click.option(
        "--verify", type=click.Choice(["off", "final", "steps"]), help="What a model judges. Default: final."
    ),
    click.option(
        "--threshold", type=float, metavar="SCORE", help="The least score that passes. Default: 0.7."
    ),
    click.option(
        "--fallback/--no-fallback",
        default=None,
        help="If no plan works, let a model call tools. Default: off.",
    ),
    click.option("--fallback-max-turns", type=int, metavar="N", help="Default: 5."),
    click.option("--dry-run", is_flag=True, help="Only plan, and print the plan."),
    click.option("--confirm", is_flag=True, help="Show what each plan can do, and ask before it runs."),
    click.option("--save-plan", metavar="FILE", help="Keep the final plan, as .plan text or as JSON."),
)


@options.command("ask")
@click.argument("goal")
@options.tools_option
@options.untrusted_option
@options.model_options
@_planning_options
@options.new_run_options
@options.session_options
@engine_options
def ask_command(
    console: Console,
    goal: str,
    tools: tuple[str, ...],
    assignments: tuple[str, ...],
    inputs_file: str | None,
    after: str | None,
    save_plan: str | None,
    **given: Any,
) -> int:
    """Plan for a goal, run the plan, verify the result, and replan if need be.

    The whole run has 10 minutes unless --timeout says otherwise.
    """
    if save_plan is not None and (Path(save_plan).is_dir() or not Path(save_plan).parent.is_dir()):
        raise UsageError(f"`--save-plan` needs a file in a folder that exists, and `{save_plan}` is not one.")
    definition = Definition.of("agent", tools or None, _agent_options(given))
    declared = (definition.settings.plan or {}).get("inputs")
    texts = {assignment.partition("=")[0]: {"type": "string"} for assignment in assignments}
    inputs = read_inputs(inputs_file, assignments, texts if declared is None else declared)
    watcher, settings = watched(console, given)
    # A dry run's output is the plan as JSON, and people read the other spelling more easily.
    prints_plan = definition.settings.dry_run and not console.wants_json
    launch = prepare_agent(definition, goal, inputs, settings, _policy(definition), after=after)
    with begin(launch, settings) as session:
        status, result = finish(Console(io.StringIO()) if prints_plan else console, session, watcher)
    plan = result.final_plan if isinstance(result, AgentResult) else None
    if prints_plan and plan:
        console.answer(_as_text(plan))
    if save_plan is not None:
        _save(console, plan, save_plan)
        if isinstance(result, AgentResult) and any(each.status == "continued" for each in result.plans[:-1]):
            console.note(f"`{save_plan}` holds only the last round. `pacc plans` has the others.", "yellow")
        if isinstance(result, AgentResult) and result.plans and result.plans[-1].untrusted:
            console.note(
                f"Strangers' text may have shaped `{save_plan}`. Read it before you run it.", "yellow"
            )
    return status


def _agent_options(given: dict[str, Any]) -> AgentOptions:
    """Removes the agent's options from `given`, which leaves those of the run."""
    taken = {
        name: given.pop(name)
        for name in AgentOptions.__annotations__
        if name in given and name not in ("model", "base_url")
    }
    taken["context"] = [Path(text[1:]) if text.startswith("@") else text for text in taken["context"]]
    taken["prefill"] = [_call(text, "--prefill") for text in taken["prefill"]]
    taken["plan_source"] = taken["plan_source"] and _call(taken["plan_source"], "--plan-source")
    taken["plan"] = None if taken["plan"] is None else options.plan_source(taken["plan"])[0]
    return cast(AgentOptions, taken)


def _call(text: str, flag: str) -> Json:
    plan, report = read_plan(f"step call = {text}" + ("" if "(" in text else "()"), f"{flag}.plan")
    report.raise_errors()
    if len(plan.steps) != 1 or len(plan.steps[0].operations or ()) != 1:
        raise UsageError(f"`{flag}` takes one tool call, such as 'list_files(path: \".\")'.")
    return plan.to_dict()["steps"][0]["operations"][0]


def _policy(definition: Definition) -> Json:
    if (policy := current_policy(definition.catalogue)) is None:
        return None
    return {"max_calls": dict(policy.max_calls), "max_model_calls": policy.max_model_calls}


def _as_text(plan: Json) -> str:
    return print_plan(read_plan(plan)[0])


def _save(console: Console, plan: Json, path: str) -> None:
    if plan is None:
        console.note(f"There is no plan to save in `{path}`.", "yellow")
        return
    text = _as_text(plan) if path.endswith(".plan") else json.dumps(plan, indent=2, ensure_ascii=False) + "\n"
    try:
        Path(path).write_text(text, encoding="utf-8")
    except OSError as error:
        # The run has happened, so its result still has to be shown.
        console.note(f"The plan was not saved in `{path}`: {error.strerror}. `pacc plans` has it.", "red")


@options.command("plans")
@click.argument("action", type=click.Choice(list(_ACTIONS)), default="list")
@click.argument("ids", nargs=-1)
@options.journal_option
def plans_command(console: Console, action: str, ids: tuple[str, ...], journal: str) -> None:
    """List, show, compare or delete the plans that agents wrote.

    An id is RUN/VERSION. RUN alone is its last version, or for `list` and `delete` all of them. `diff` with one id
    compares it with the version before.
    """
    least, most = _ACTIONS[action]
    if len(ids) < least or len(ids) > (most or len(ids)):
        raise UsageError(
            f"`pacc plans {action}` cannot take {counted(len(ids), 'id')}. See `pacc plans --help`."
        )
    if not ids and not os.path.exists(journal):
        _list(console, [], journal)
        return
    with open_store(journal) as opened:
        store = opened.plan_store()
        found = [_find(store, each) for each in ids]
        if action == "list":
            _list(console, found[0] if found else store.plans(), journal)
        elif action == "show":
            _show(console, found[0][0])
        elif action == "diff":
            _diff(console, found[0][0] if len(found) == 2 else _parent(store, found[0][0]), found[-1][0])
        else:
            _delete(console, store, list({plan.id: plan for plans in found for plan in plans}.values()))


def _find(store: PlanStore, plan_id: str) -> list[StoredPlan]:
    """Newest first."""
    plans = store.plans(plan_id) or [p for p in store.plans(plan_id.rpartition("/")[0]) if p.id == plan_id]
    if not plans:
        raise UsageError(
            f"There is no plan `{plan_id}`.{suggestion(plan_id, (plan.id for plan in store.plans()))}"
        )
    return plans


def _parent(store: PlanStore, plan: StoredPlan) -> StoredPlan:
    if plan.parent is None:
        raise UsageError(f"`{plan.id}` is the first version of its run. Name two plans to compare.")
    return _find(store, f"{plan.run_id}/{plan.parent}")[0]


def _list(console: Console, plans: list[StoredPlan], journal: str) -> None:
    if console.wants_json:
        console.answer_json({"plans": [plan.to_dict() for plan in plans]})
    elif plans:
        rows = [(p.id, p.status, str(len(p.plan["steps"])), shorten(p.goal, 60)) for p in plans]
        console.answer(table([("PLAN", "STATUS", "STEPS", "GOAL"), *rows]))
    else:
        console.note(f"There are no plans in {journal}. `pacc ask` stores each one that it compiles.")


def _show(console: Console, plan: StoredPlan) -> None:
    if console.wants_json:
        console.answer_json(plan.to_dict())
        return
    notes = "\n".join([f"{plan.id}: {plan.status}", f"Goal: {plan.goal}", *plan.findings])
    console.answer("".join(f"# {line}\n" for line in notes.splitlines()) + "\n" + _as_text(plan.plan))


def _diff(console: Console, old: StoredPlan, new: StoredPlan) -> None:
    before, after = (_as_text(plan.plan).removesuffix("\n").split("\n") for plan in (old, new))
    difference = "\n".join(difflib.unified_diff(before, after, old.id, new.id, lineterm=""))
    if console.wants_json:
        console.answer_json({"from": old.id, "to": new.id, "diff": difference})
    elif difference:
        console.answer(difference)
    else:
        console.note(f"`{old.id}` and `{new.id}` are the same plan.")


def _delete(console: Console, store: PlanStore, plans: list[StoredPlan]) -> None:
    store.delete(plans)
    if console.wants_json:
        console.answer_json({"deleted": [plan.id for plan in plans]})
    else:
        console.note(f"Deleted {counted(len(plans), 'plan')}.")
