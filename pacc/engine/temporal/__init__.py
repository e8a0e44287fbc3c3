"""Runs on Temporal. Importing `settings` costs nothing; the other modules need the `temporal` extra."""
