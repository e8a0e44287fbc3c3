"""An explanation for a person to read. Every write and approval is listed, since it is what they agree to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pacc.analysis.bounds import Count
from pacc.analysis.explanation import explanation_of
from pacc.model import Plan
from pacc.runnable import Runnable
from pacc.views.wording import counted, one_line
from pacc_runtime.suggest import listed
from pacc_runtime.values import Json, preview

_MAX_LINES = 200
_VALUE_WIDTH = 300
_LINE_WIDTH = 1000
_REASONS = {
    "reference": "it uses the value of {}",
    "depends_on": "`depends_on` names {}",
    "require": "it is guarded by the `require` of {}",
    "earlier-write": "it reads, so it follows the writes of {}",
    "earlier-step": "it can write, so it follows {}",
    "order": "the plan orders it after {}",
}


def plain_words(explanation: dict[str, Json]) -> str:
    steps = explanation["steps"]
    title = ": ".join(filter(None, (explanation["name"], explanation["description"])))
    sections = [
        one_line(title, _LINE_WIDTH),
        _section("Calls", _calls(explanation), "It calls no tool and no model."),
        _section(
            "Writes", (line for write in explanation["writes"] for line in _write(write)), _no_writes(steps)
        ),
        _section("Approvals", map(_approval, explanation["approvals"]), ""),
        _section("At the same time", _capped(list(_together(explanation))), ""),
        _section("Why steps wait", _capped([_waits(step) for step in steps if step["waits"]]), ""),
    ]
    return "\n\n".join(filter(None, sections))


def _section(heading: str, lines: Iterable[str], otherwise: str) -> str:
    return "\n  ".join([heading, *body]) if (body := list(lines)) else otherwise


def _no_writes(steps: list[Json]) -> str:
    # Without steps it is an agent, whose writes are not known yet.
    return "It writes nothing." if steps else ""


def _capped(lines: list[str]) -> list[str]:
    hidden = len(lines) - _MAX_LINES
    shown = [one_line(line, _LINE_WIDTH) for line in lines[:_MAX_LINES]]
    return [*shown, f"... and {hidden:,} more, which `--json` lists."] if hidden > 0 else shown


def _most(count: Count) -> str:
    return "limited only by the run's budget" if count is None else f"at most {counted(count, 'call')}"


def _calls(explanation: dict[str, Json]) -> Iterator[str]:
    rows = [
        (one_line(name), tool["effect"], tool["max_calls"]) for name, tool in explanation["tools"].items()
    ]
    rows += [
        (one_line(model["model"] or "the default model"), "model", model["max_calls"])
        for model in explanation["models"]
    ]
    width = max((len(name) for name, _, _ in rows), default=0)
    for name, kind, count in rows:
        yield f"{name:{width}}  {kind:5}  {_most(count)}"
    if rows and not explanation["models"]:
        yield "It calls no model."
    for name in explanation["agents"]:
        yield f"`{one_line(name)}` is an agent. It plans as it goes, so its own calls are not known yet."


def _write(write: dict[str, Json]) -> Iterator[str]:
    yield f"{_caller(write)}, {_most(write['max_calls'])}"
    for name, value in write["fixed"].items():
        yield f"    {one_line(name)} = {_fixed(value)}"
    for name, text in write["computed"].items():
        yield f"    {'its arguments' if name == '*' else one_line(name)} from {one_line(text)}"
    if write["generated"]:
        yield f"    {', '.join(map(one_line, write['generated']))} written by a model"
    if write["rewritable"]:
        yield "    A guardrail may rewrite these."


def _fixed(value: Json) -> str:
    # JSON has escaped the line breaks, and its spaces are part of the value.
    text = preview(value, _VALUE_WIDTH)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _caller(entry: dict[str, Json]) -> str:
    line = f" (line {entry['line']})" if entry["line"] else ""
    return f"`{one_line(entry['tool'])}` in `{one_line(entry['step'])}`{line}"


def _approval(approval: dict[str, Json]) -> str:
    when = "every call waits for a person" if approval["always"] else "a call may wait for a person"
    return f"{_caller(approval)}: {when}."


def _together(explanation: dict[str, Json]) -> Iterator[str]:
    yield from map(listed, explanation["together"])
    for step in explanation["steps"]:
        if step["at_once"] > 1:
            noun = "items" if step["form"] == "for" else "operations"
            yield f"up to {step['at_once']:,} {noun} of `{step['step']}`"


def _waits(step: dict[str, Json]) -> str:
    awaited: dict[str, list[str | None]] = defaultdict(list)
    for wait in step["waits"]:
        awaited[wait["reason"]].append(wait["step"])
    reasons = _REASONS | (
        {"earlier-step": "it is a task, so it follows {}"} if step["form"] == "task" else {}
    )
    clauses = (
        reasons[reason].format(listed(filter(None, names)) + (", among others" if None in names else ""))
        for reason, names in awaited.items()
    )
    return f"`{step['step']}`: {'; '.join(clauses)}."


def explain_text(work: Runnable, plan: Plan | None = None) -> str:
    """With the `plan` that was compiled, it can tell a `depends_on` from the order that the compiler keeps."""
    return plain_words(explanation_of(work, plan))
