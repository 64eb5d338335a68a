"""The checkpoints of keras-frcnn and its relatives, as detectors."""
