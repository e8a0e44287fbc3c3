"""Helps to test tools and plans, with no model and no server. See docs/testing.md.

The public names are these, and the module `sample_tools`. Hypothesis is imported when a strategy is first asked for.
"""

from pacc.testing.replay import Trace, assert_replays, run_in_order
from pacc.testing.scripted import ScriptedModel, sample_reply
from pacc.testing.strategies import arguments_for, json_values, plans, values_of

__all__ = [
    "ScriptedModel",
    "Trace",
    "arguments_for",
    "assert_replays",
    "json_values",
    "plans",
    "run_in_order",
    "sample_reply",
    "values_of",
]
