"""The public surface of the first release may grow, and never shrink. If these fail, mend the code."""

import importlib

import pytest

import pacc
from fixtures.release_1.surface import surface
from released.stored import load

NAMES, SURFACE = load("names.json"), load("surface.json")
# A public name is promised for ever, so each new one is listed here on purpose.
ADDED = {
    "pacc": """
        Config Fault PlanVersion RunSummary StepResult Usage ModelUsage
        AlreadyDecided RunExists RunNotFound RunOwned ToolChanged
        Done NotDone
        Gateway
        Runner RunHandle
        signal
    """,
    "pacc.events": "ModelInfo TextDelta with_text",
    "pacc_runtime": "Done NotDone",
}


def breaks(released, today):
    """What would stop a program that was written against `released`."""
    found = []
    for key, facts in released.items():
        if key not in today:
            found.append(f"`{key}` was removed or renamed.")
            continue
        for fact, was in facts.items():
            now = today[key].get(fact)
            kept = set(was) <= set(now or ()) if isinstance(was, list) else was == now
            if not kept and fact != "required":
                found.append(f"`{key}` changed: its `{fact}` was {was}, and is {now}.")
    for key, facts in today.items():
        was_required = released.get(key, {}).get("required")
        if facts.get("required") and not was_required and key.partition("(")[0] in released:
            found.append(f"`{key}` is required, and was not.")
    return found


def test_nothing_released_has_changed(tmp_path):
    found = breaks(SURFACE, surface(NAMES, tmp_path))
    assert not found, "\n".join(found)


@pytest.mark.parametrize("name", NAMES)
def test_a_module_exports_the_released_names_and_those_added_on_purpose(name):
    module = importlib.import_module(name)
    expected = sorted([*NAMES[name], *ADDED.get(name, "").split()])
    assert sorted(getattr(module, "__all__", expected)) == expected, "List a new public name in ADDED."
    assert [each for each in expected if not hasattr(module, each)] == []


def test_the_names_of_pacc_are_functions_and_classes():
    assert all(callable(getattr(pacc, name)) for name in pacc.__all__)


def test_help_lists_every_command(cli):
    listing = cli("--help").out
    commands = [key.split()[1] for key in SURFACE if key.startswith("pacc ") and "(" not in key]
    assert "run" in commands
    assert [command for command in commands if f"  {command} " not in listing] == []


@pytest.mark.parametrize(
    ("key", "facts", "complaint"),
    [
        ("pacc.run(colour)", {"keyword": True, "default": "None"}, None),
        ("pacc.paint(wall)", {"position": 0, "required": True}, None),
        ("pacc.Result.colour", {}, None),
        ("pacc run(--engine)", {"choices": ["local", "other", "temporal"], "takes a value": True}, None),
        ("pacc.run(plan)", {"position": 0, "keyword": True, "default": "None"}, None),
        ("pacc.run(timeout)", None, "was removed or renamed"),
        ("pacc run(--json)", None, "was removed or renamed"),
        ("pacc.run(plan)", {"position": 1, "keyword": True, "required": True}, "`position` was 0, and is 1"),
        ("pacc.run(inputs)", {"keyword": True, "default": "()"}, "`default` was None, and is ()"),
        ("pacc.run(colour)", {"keyword": True, "required": True}, "is required"),
        ("pacc.run(timeout)", {"keyword": True, "required": True}, "is required"),
        ("pacc.UsageError", {"bases": ["BaseException", "Exception"]}, "`bases` was"),
    ],
)
def test_growth_passes_and_a_break_is_named(key, facts, complaint):
    today = {name: value for name, value in (SURFACE | {key: facts}).items() if value is not None}
    found = breaks(SURFACE, today)
    assert [key in line and complaint in line for line in found] == ([True] if complaint else [])
