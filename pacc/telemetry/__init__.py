"""Observers for `on_event=`: standard logging and OpenTelemetry. Each may serve any number of runs at once."""

import importlib.util
import logging
import os
from collections.abc import Awaitable
from typing import TYPE_CHECKING

from pacc.telemetry._logs import log_events
from pacc.telemetry._runs import Runs
from pacc_runtime.drivers.reporter import await_observer, notify
from pacc_runtime.errors import UsageError
from pacc_runtime.events import Event, Observer, RunEnded, RunStarted, TextDelta, TextObserver, with_text
from pacc_runtime.suggest import listed
from pacc_runtime.values import shorten

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider
    from opentelemetry.trace import TracerProvider

__all__ = ["OpenTelemetry", "combine", "from_environment", "log_events"]

_LEVELS = ("debug", "info", "warning", "error")
_OFF = ("", "0", "off", "false", "no")
_ON = ("1", "on", "true", "yes")


class OpenTelemetry:
    """An observer that records spans and metrics, by default with the global providers."""

    def __init__(
        self, tracer_provider: "TracerProvider | None" = None, meter_provider: "MeterProvider | None" = None
    ) -> None:
        if importlib.util.find_spec("opentelemetry") is None:
            raise UsageError("OpenTelemetry is not installed. Install `pacc-lang[otel]`.")
        from opentelemetry import metrics, trace

        from pacc.telemetry._otel import Instruments, RunMetrics, RunSpans

        tracer = trace.get_tracer("pacc", tracer_provider=tracer_provider)
        instruments = Instruments(metrics.get_meter("pacc", meter_provider=meter_provider))

        def recorders(start: RunStarted) -> tuple[Observer, ...]:
            return RunMetrics(instruments, start).record, RunSpans(tracer, start).record

        self._recorders = recorders
        self._runs = Runs[tuple[Observer, ...]]()

    def __call__(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self._runs.begin(event.run_id, self._recorders(event))
            return
        recorders = (
            self._runs.end(event.result.run_id) if isinstance(event, RunEnded) else self._runs.current()
        )
        for record in recorders or ():
            notify(record, event)


def combine(*observers: Observer | None) -> Observer | None:
    """One observer that calls each in order, even if one raises. It skips None, and is None if that leaves none."""
    present = [observer for observer in observers if observer is not None]
    if len(present) < 2:
        return present[0] if present else None
    readers: list[Observer] = [observer for observer in present if isinstance(observer, TextObserver)]

    def observe(event: Event) -> Awaitable[None] | None:
        audience = readers if isinstance(event, TextDelta) else present
        deliveries = [each for observer in audience if (each := notify(observer, event)) is not None]
        return _await_each(deliveries) if deliveries else None

    return with_text(observe) if readers else observe


async def _await_each(deliveries: list[Awaitable[object]]) -> None:
    for delivery in deliveries:
        await await_observer(delivery)


def from_environment() -> Observer | None:
    """The observers that PACC_LOG and PACC_OTEL ask for. Logs go to standard error, unless logging is set up."""
    level, tracing = _choice("PACC_LOG", _LEVELS), _choice("PACC_OTEL", _ON)
    return combine(_logging_at(level) if level else None, OpenTelemetry() if tracing else None)


def _choice(variable: str, choices: tuple[str, ...]) -> str | None:
    if (value := os.environ.get(variable, "").strip().lower()) in _OFF:
        return None
    if value not in choices:
        raise UsageError(
            f"`{variable}` is {shorten(value)!r}. It must be `off`, or one of {listed(choices)}."
        )
    return value


def _logging_at(level: str) -> Observer:
    logger = logging.getLogger("pacc")
    logger.setLevel(level.upper())
    if not logger.hasHandlers():
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        logger.addHandler(handler)
    return log_events(logger)
