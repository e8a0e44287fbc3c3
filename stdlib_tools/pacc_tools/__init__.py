"""The standard tool packs."""
