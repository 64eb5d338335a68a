"""Annotations. Each format has a reader that only parses, and `annotations` checks the result against the images."""
