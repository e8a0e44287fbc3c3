"""Errors, by who is at fault: the plan's data, a tool, a model or the host."""

from typing import TYPE_CHECKING

from pacc_runtime.retry_after import MayAskForPause

if TYPE_CHECKING:
    from pacc_runtime.result import Result


class PaccError(Exception):
    """The base of the errors that pacc raises. Its text is a complete message for a person."""


class UsageError(PaccError):
    """The caller asked for something that cannot be done: a bad option, tool definition or run id."""


class RunExists(UsageError):
    """There is already a run of that id."""


class RunNotFound(UsageError):
    """There is no run of that id."""


class RunOwned(UsageError):
    """Another process is executing the run."""


class AlreadyDecided(UsageError):
    """The waiting call has had its answer."""


class ToolChanged(UsageError):
    """A tool that the run can still call is missing, or no longer fits the run's calls."""


class OptionError(UsageError):
    """Refuses options by their Python names, which it keeps apart so that the command line can name its flags."""

    def __init__(self, names: list[str], complaint: str, engine: str | None = None) -> None:
        super().__init__(names, complaint, engine)
        self.names = names
        self.complaint = complaint
        # The engine whose settings they are.
        self.engine = engine

    def __str__(self) -> str:
        return (f"{self.engine}'s " if self.engine else "") + self.naming(self.names)

    def naming(self, names: list[str]) -> str:
        return " and ".join(f"`{name}`" for name in names) + f" {self.complaint}"


class JournalError(PaccError):
    """The journal cannot be opened, read or written. If that stopped a run, `result` is what the run had done."""

    result: "Result | None" = None


class ModelError(PaccError):
    """A model gave no usable reply: it refused, or its server could not be used."""


class ToolError(MayAskForPause):
    """Raised by a tool to say that it refused, and changed nothing.

    With `retry=False` the call is not tried again. `retry_after` is the pause before the next attempt, in seconds.
    """

    retry = True

    def __init__(self, *args: object, retry: bool = True, retry_after: float | None = None) -> None:
        super().__init__(*args)
        if not isinstance(retry, bool):
            raise UsageError(f"The `retry` of a `ToolError` must be `True` or `False`, and is {retry!r}.")
        is_number = isinstance(retry_after, int | float) and not isinstance(retry_after, bool)
        if retry_after is not None and not (is_number and retry_after >= 0):
            raise UsageError(
                f"The `retry_after` of a `ToolError` must be a number of seconds, 0 or more, and is {retry_after!r}."
            )
        # A subclass may set either as a class attribute.
        if not retry:
            self.retry = False
        if retry_after is not None:
            self.retry_after = retry_after


class EvaluationError(Exception):
    """A value could not be computed. It fails the step that needed the value."""

    def __init__(self, message: str, code: str = "expression-failed") -> None:
        super().__init__(message)
        self.code = code


class OutcomeUnknown(MayAskForPause):
    """Raised by a tool whose request went out and got no answer, so that it may or may not have happened."""
