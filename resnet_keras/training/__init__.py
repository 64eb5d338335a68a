"""The one training driver, shared by fine-tuning and the detector."""
