"""The JavaScript subset: its tree, its rules and the script that the sandbox runs."""
