"""A reader for each annotation format. They parse; `annotations` checks."""
