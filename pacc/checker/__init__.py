"""Finds every fault of a plan that can be known before it runs."""
