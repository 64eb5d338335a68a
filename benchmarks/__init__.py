"""Timings side by side with the alternatives. See docs/speed.md."""
