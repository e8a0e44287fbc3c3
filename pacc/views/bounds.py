"""What a plan can do, known before it runs: its bounds, its faults under a policy, and both in plain words."""

from pacc.model import Plan
from pacc.running.work import Work
from pacc.views.counting import Bounds, bounds_of
from pacc.views.explanation import explanation_of
from pacc.views.plain_words import plain_words
from pacc.views.policy import policy_faults

__all__ = ["Bounds", "bounds_of", "explain_text", "policy_faults"]


def explain_text(work: Work, plan: Plan | None = None) -> str:
    """With the `plan` that was compiled, it can tell a `depends_on` from the order that the compiler keeps."""
    return plain_words(explanation_of(work, plan))
