"""Each engine's ways to write each workload.

A module's `FORMULATIONS` maps a workload to its ways, by name. A way takes the size, builds the graph, and returns
the function that runs it. Where a workload has independent steps, every way lets them overlap.
"""
