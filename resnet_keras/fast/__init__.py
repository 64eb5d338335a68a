"""The fast path: passes over a finished model, and the runtimes that they feed."""

from resnet_keras.fast.exporting import export
from resnet_keras.fast.predictor import Predictor
from resnet_keras.fast.rewrite import optimize

__all__ = ["Predictor", "export", "optimize"]
