"""Writing a model for other runtimes.

`networks` and `detectors` say what goes into the file and how to check it, and `writing` has the three formats.
"""

from resnet_keras.exporting.writing import export

__all__ = ["export"]
