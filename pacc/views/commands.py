"""What to type to answer a run, for the terminal and the report alike."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from pacc.engine.options import DEFAULT_JOURNAL
from pacc_runtime.result import Waiting
from pacc_runtime.schemas import describe_type


class Choice(NamedTuple):
    """One way to answer. `rest` follows the command, and `JSON` in it is for the person to fill in."""

    label: str
    command: str
    rest: str = ""
    remark: str = ""

    @property
    def line(self) -> str:
        return f"{self.command} {self.rest}".rstrip()


def journal_flags(journal: str) -> list[str]:
    return [] if journal == DEFAULT_JOURNAL else ["--journal", journal]


def command_line(*words: str, journal: str) -> str:
    return shlex.join(["pacc", *words, *journal_flags(journal)])


def choices_for(waiting: Waiting, run_id: str, flags: Sequence[str]) -> list[Choice]:
    """`flags` say where the run is kept."""
    if waiting.reason == "timer":
        return []
    if waiting.reason == "event":
        name, schema = waiting.args["name"], waiting.args["type"]
        words = [*flags, "--", run_id, name] if name.startswith("-") else [run_id, name, *flags]
        signal = shlex.join(["pacc", "signal", *words])
        if schema:
            return [Choice("Send", signal, "JSON", f"JSON has the type {describe_type(schema)}.")]
        return [Choice("Send", signal, "[JSON]")]
    approve, deny, resolve = (
        shlex.join(["pacc", verb, run_id, waiting.call, *flags]) for verb in ("approve", "deny", "resolve")
    )
    if waiting.reason == "unknown-outcome":
        return [
            Choice("It happened", resolve, "--result JSON"),
            Choice("Call again", resolve, "--retry"),
            Choice("Fail it", resolve, "--fail"),
        ]
    choices = [Choice("Approve", approve), Choice("Deny", deny)]
    if waiting.editable:
        choices.insert(1, Choice("Edit", approve, "--args JSON", f"to change {', '.join(waiting.editable)}"))
    if waiting.reason == "repeat":
        choices.append(Choice("Skip", resolve, "--result JSON", "to give it a result, and make no call"))
    return choices
