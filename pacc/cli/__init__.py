"""The `pacc` command."""

from pacc.cli.app import main

__all__ = ["main"]
