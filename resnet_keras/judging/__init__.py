"""Judging a classifier: its scores on labelled images, and where it looks."""
