"""The patch that moves a keras-frcnn checkout to Keras 3. The checkout's code is only read, and never run."""
