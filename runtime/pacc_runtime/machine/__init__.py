"""The machine: outcomes in, commands out, and no I/O."""
