"""The plan language's grammar (`plan.lark`) and JSON Schema (`plan.schema.json`), as package data."""
