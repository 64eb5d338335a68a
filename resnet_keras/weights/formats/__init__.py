"""A reader for each kind of container. A reader lists what a file holds, and never touches a model."""
