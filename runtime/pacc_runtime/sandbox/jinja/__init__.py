"""Templates: Jinja reads them, and a metered evaluator runs the allowed part of its tree.

It is hand-written because Jinja's sandbox bounds neither time nor size, and MiniJinja failed some of our bound cases.
No Python attribute is ever looked up by a name from a template, so there is nothing to escape to.
"""
