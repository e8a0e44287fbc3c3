"""The spellings of a plan: readers for `.plan`, JSON and model replies, and the printer."""
