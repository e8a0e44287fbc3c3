"""What a plan can do, known before it runs: its bounds, its faults under a policy, and both in plain words."""

from pacc.views.counting import Bounds, bounds_of
from pacc.views.explanation import explain_text
from pacc.views.policy import policy_faults

__all__ = ["Bounds", "bounds_of", "explain_text", "policy_faults"]
