"""The agent: plan, run, verify and replan, as one journaled run."""
