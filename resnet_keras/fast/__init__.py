"""The fast path: passes over a finished model, and the runtimes that they feed.

`steps` flattens a model, `passes` and `roi_head` edit the steps, and `rewrite` builds a model from them again.
`optimize` trains that model, while `Predictor` freezes it. `programs` compiles a function for the device, and
`streaming` feeds one with images.
"""

from resnet_keras.fast.optimizing import optimize
from resnet_keras.fast.predictor import Predictor

__all__ = ["Predictor", "optimize"]
