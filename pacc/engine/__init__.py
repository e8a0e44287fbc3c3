"""Starts, resumes and inspects runs: the compiler, the tools, the models and the journal put together."""
