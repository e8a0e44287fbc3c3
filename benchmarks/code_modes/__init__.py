"""The writes that each code mode repeats. See docs/performance.md."""
