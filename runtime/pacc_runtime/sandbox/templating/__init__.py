"""Templates: Jinja reads them, and a metered evaluator runs the allowed part of its tree.

Jinja's own compiler and sandbox are not used, since they bound neither time nor size. No Python attribute is
ever looked up by a name from a template, so there is nothing to escape to.
"""
