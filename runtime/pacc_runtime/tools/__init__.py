"""Tools: what a plan may call, and the policy that each call is held to."""
