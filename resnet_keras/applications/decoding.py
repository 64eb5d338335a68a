"""ImageNet's classes as Keras names them."""

from typing import Any

import keras
import numpy as np

from resnet_keras.utils.bundled import IMAGENET_LABELS, IMAGENET_SYNSETS


def decode_predictions(preds: Any, top: int = 5) -> list[list[tuple[str, str, Any]]]:
    """The best classes of each image, as (WordNet id, name, score). Nothing is downloaded.

    Args:
        preds: a batch of ImageNet scores, as (images, 1000).
        top: how many classes to give for each image.
    """
    scores = keras.ops.convert_to_numpy(preds)
    if scores.shape[1:] != (len(IMAGENET_LABELS),):
        raise ValueError(f"decode_predictions takes a batch of scores, as (images, 1000), not {scores.shape}")

    def described(index: int) -> tuple[str, str]:
        return IMAGENET_SYNSETS[index], IMAGENET_LABELS[index].split(",")[0].replace(" ", "_")

    return [[(*described(index), row[index]) for index in np.argsort(row)[::-1][:top]] for row in scores]
