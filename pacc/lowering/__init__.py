"""Turns a checked plan into the IR."""
