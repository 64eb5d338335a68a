"""What a classifier is trained and validated for: to get each class right, however few images it has."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from resnet_keras.network.base import Tensor
from resnet_keras.training.folders import ClassFolders
from resnet_keras.training.steps import Figures

SCORE_NAMES = ("accuracy", "mean recall")


def training_figures(model: keras.Model, data: ClassFolders) -> Callable[[Tensor, Tensor], Figures]:
    """The loss and the accuracy of a batch, for a model that ends in a softmax.

    The loss adds the logarithm of each class's size to its logit, so that the model has no need to learn that some
    classes are common (Menon et al., "Long-tail learning via logit adjustment"). For equal sizes it changes nothing.
    """
    sizes = np.bincount([label for _, label in data.train], minlength=len(data.classes))
    head_start = np.log(sizes / sizes.max()).astype(np.float32)

    def figures(inputs: Tensor, labels: Tensor) -> Figures:
        scores = model(ops.cast(inputs, "float32"), training=True)
        logits = ops.log(ops.maximum(scores, 1e-30)) + head_start
        return {
            "loss": ops.mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)),
            "accuracy": ops.mean(keras.metrics.sparse_categorical_accuracy(labels, scores)),
        }

    return figures


def validation_scores(found: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The share of all images that are right, and the mean of that share over the classes."""
    hits, sizes = np.bincount(labels, found == labels), np.bincount(labels)
    return float(hits.sum() / sizes.sum()), float(np.mean(hits[sizes > 0] / sizes[sizes > 0]))
