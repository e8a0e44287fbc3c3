"""`pacc plans`."""

import difflib
import os
from pathlib import Path

import click

from pacc.agent.store import PlanStore, StoredPlan
from pacc.cli import options
from pacc.cli.console import Console, table
from pacc.syntax.printer import print_plan
from pacc.syntax.reading import read_plan
from pacc.views.wording import counted
from pacc_runtime.errors import UsageError
from pacc_runtime.journal.journal import Journal
from pacc_runtime.suggest import suggestion
from pacc_runtime.values import shorten

# The least and the most ids that each action takes.
_ACTIONS = {"list": (0, 1), "show": (1, 1), "diff": (1, 2), "delete": (1, None)}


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
    with Journal(Path(journal)) as opened:
        store = PlanStore(opened)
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
    console.answer("".join(f"# {line}\n" for line in notes.splitlines()) + "\n" + _text(plan))


def _diff(console: Console, old: StoredPlan, new: StoredPlan) -> None:
    before, after = (_text(plan).removesuffix("\n").split("\n") for plan in (old, new))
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


def _text(plan: StoredPlan) -> str:
    return print_plan(read_plan(plan.plan)[0])
