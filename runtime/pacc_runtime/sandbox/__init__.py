"""Evaluates the expressions and templates of untrusted plans, within fixed bounds."""
