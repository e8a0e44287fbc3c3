"""Drivers perform the commands of a machine. They are the only code that waits."""
