"""Observers for `on_event=`: standard logging and OpenTelemetry. Each may serve any number of runs at once."""

from pacc.telemetry._logs import log_events
from pacc.telemetry._observers import OpenTelemetry, combine, from_environment

__all__ = ["OpenTelemetry", "combine", "from_environment", "log_events"]
