"""One frame of the live view, apart from `progress` because rich is slow to import.

It looks at no more steps than the screen has lines for.
"""

import io
import os
from itertools import islice

from rich.console import Console
from rich.text import Text

from pacc.analysis.phrases import duration, one_line
from pacc.views.progress import ActiveStep, Progress, totals
from pacc_runtime.events import CallStarted
from pacc_runtime.values import preview

_MOST_LINES = 16
_MOST_WAITING = 3
_AWAITED = {"event": "waits for an event", "timer": "waits for a timer"}
_BAR_WIDTH = 20
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def frame_of(progress: Progress, now: float, height: int) -> list[Text]:
    """At most `height` lines."""
    height = min(height, _MOST_LINES)
    waiting = _waiting(progress)[: max(height - 2, 0)]
    root, room = progress.root, height - len(waiting) - 1
    lines = [Text.assemble("  ", _call(call)) for call in islice(root.calls.values(), min(max(room, 0), 2))]
    lines += _steps(root, now, room - len(lines), "  ")
    version = [f"plan version {progress.version}"] if progress.version else []
    facts = " · ".join([duration(now - progress.started), *version, *totals(progress)])
    status = Text.assemble((_SPINNER[int(now * 10) % len(_SPINNER)], "cyan"), " ", (facts, "bold"))
    return [status, *lines, *waiting][:height]


def rendered(lines: list[Text], width: int) -> list[str]:
    """Each cut to the width, since a line that wrapped would leave the cursor on the wrong row."""
    out = io.StringIO()
    colors = None if os.environ.get("NO_COLOR") else "standard"
    console = Console(file=out, width=width, height=len(lines), force_terminal=True, color_system=colors)  # type: ignore[arg-type]
    for line in lines:
        console.print(line, no_wrap=True, overflow="ellipsis")
    return out.getvalue().splitlines()


def _steps(around: ActiveStep, now: float, room: int, indent: str) -> list[Text]:
    """Every step that fits gets its line, and they share what room is left for the steps inside them."""
    count = len(around.inside)
    if room <= 0:
        return []
    shown = count if count <= room else room - 1
    spare, lines = max(room - count, 0), []
    for position, step in enumerate(islice(around.inside.values(), shown)):
        share = -(-spare // (shown - position))
        inner = _steps(step, now, share, indent + "  ")
        spare -= len(inner)
        lines += [_step(step, now, indent), *inner]
    if shown < count:
        lines.append(Text(f"{indent}… {count - shown:,} {'more' if shown else 'under way'}", "dim"))
    return lines


def _step(step: ActiveStep, now: float, indent: str) -> Text:
    name = step.path.removeprefix(step.parent.path if step.parent else "").removeprefix(".") or step.path
    line = Text.assemble(indent, one_line(name, 40), "  ", (duration(now - step.started), "dim"))
    if (loop := step.loop) and loop.total:
        filled = _BAR_WIDTH * loop.done // loop.total
        bar = ("━" * filled, "green"), ("─" * (_BAR_WIDTH - filled), "dim")
        line += Text.assemble("  ", *bar, f" {loop.done:,}/{loop.total:,}")
    if call := next(iter(step.calls.values()), None):
        others = f"{len(step.calls):,} calls: " if len(step.calls) > 1 else ""
        line += Text.assemble("  ", others, _call(call))
    elif step.error:
        line += Text.assemble("  ", (one_line(step.error), "yellow"))
    return line


def _call(call: CallStarted) -> Text:
    if call.kind == "model":
        return Text(f"asking {one_line(call.name or 'the model', 40)}", "magenta")
    name = one_line(call.name or "", 40)
    if call.kind == "guardrail":
        return Text(f"guardrail {name}", "magenta")
    attempt = f" attempt {call.attempt}" if call.attempt > 1 else ""
    return Text.assemble(
        (name, "cyan"), (attempt, "yellow"), " ", (one_line(preview(call.arguments, 120)), "dim")
    )


def _waiting(progress: Progress) -> list[Text]:
    lines = [
        Text(
            f"  {one_line(waiting.call, 60)} {_AWAITED.get(waiting.reason, 'waits for a person')}: "
            f"{one_line(waiting.message)}",
            "yellow",
        )
        for waiting in islice(progress.waiting.values(), _MOST_WAITING)
    ]
    if (hidden := len(progress.waiting) - len(lines)) > 0:
        lines.append(Text(f"  … {hidden:,} more wait", "yellow"))
    return lines
