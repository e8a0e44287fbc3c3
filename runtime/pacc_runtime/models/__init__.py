"""Models: what a GENERATE node asks, and the adapters that answer."""
