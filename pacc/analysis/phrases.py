"""Counts, durations, operands and untrusted text, as short phrases for a person to read."""

from typing import assert_never

from pacc.diagnostics import printable
from pacc_runtime.ir.nodes import Wait
from pacc_runtime.ir.operands import NULL, Constant, ListOf, ObjectOf, Operand, Read, Script, Text, path_text
from pacc_runtime.values import dump, preview, shorten


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{seconds:.1f}s"


def one_line(text: str, width: int = 200) -> str:
    """Someone else's text, unable to steer a terminal or to pass for a line of ours."""
    return shorten(" ".join(printable(text[: width * 4]).split()), width)


def spelled(operand: Operand, width: int = 200) -> str:
    """Close to how a plan writes it."""
    match operand:
        case Constant(value):
            return preview(value, width)
        case Read(_, path, name):
            return shorten(name + path_text(path), width)
        case ListOf(items):
            return shorten(f"[{', '.join(spelled(item, width) for item in items[:width])}]", width)
        case ObjectOf(fields):
            members = (f"{_key(key)}: {spelled(item, width)}" for key, item in fields.items())
            return shorten("{" + ", ".join(members) + "}", width)
        case Script(text):
            return shorten(text, width)
        case Text(template):
            return f"t{preview(template, width)}"
    assert_never(operand)


def _key(key: str) -> str:
    return key if key.isidentifier() else dump(key)


def spelled_wait(wait: Wait) -> str:
    if wait.event == NULL:
        return f"sleep {spelled(wait.duration)}"
    within = "" if wait.duration == NULL else f" within {spelled(wait.duration)}"
    return f"wait {spelled(wait.event)}{within}"
