"""Runs compiled plans. It knows nothing of the plan language."""
