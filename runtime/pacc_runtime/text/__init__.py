"""Reads JSON values out of files and model replies, keeping their positions."""
