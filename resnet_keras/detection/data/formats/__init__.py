"""A reader for each format. Its `recognises` looks at a file's bytes, and its `read` gives that file's records."""
