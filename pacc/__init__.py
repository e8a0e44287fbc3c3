"""A plan compiler and deterministic runtime for LLM agents."""
