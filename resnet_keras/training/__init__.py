"""The one training driver, shared by fine-tuning and the detector. It needs the TensorFlow backend."""
