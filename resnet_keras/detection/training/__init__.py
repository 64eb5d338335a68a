"""Training the detector: its pictures, its schedule and its validation."""
