"""An OpenAPI 3.0 or 3.1 file as a source of tools: one for each operation."""
