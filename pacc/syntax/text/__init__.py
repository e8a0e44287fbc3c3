"""The `.plan` spelling: its reader, printer and formatter."""
