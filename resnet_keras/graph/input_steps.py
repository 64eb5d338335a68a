"""What the layers in front of a `Preprocessing` layer do to pixels, found by sending one colour through them.

That layer takes RGB in 0..255. A `preprocess_input` or `/ 255` left over from other code ruins the model's answers.
"""

from collections.abc import Callable
from functools import cache, partial

import keras
import numpy as np

from resnet_keras.graph.walk import graph_of, walk
from resnet_keras.network.base import Tensor
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.utils.keras_internals import Call, repeat_call, takes_training_argument
from resnet_keras.utils.pixels import PIXELS

_COLOUR = np.array([200.0, 100.0, 30.0])
_SIDE = 256  # for an input of any size

Lazy = Callable[[], Tensor | None]  # computes a tensor, or gives None for one that does not come from an image


def refuse_leftover_steps(model: keras.Model) -> None:
    """Raise a ValueError if the model normalises its input, and then hands it to a `Preprocessing` layer."""
    if any(_is_normalised(colour) for colour in _arriving_colours(model)):
        raise ValueError(
            f"{model.name} normalises its input twice: once as preprocess_input or a division by 255 does, and again "
            "in its Preprocessing layer, which takes RGB in 0..255. Take the first step out, or build the ResNet with "
            "include_preprocessing=False"
        )


def takes_plain_pixels(model: keras.Model) -> bool:
    """Whether RGB in 0..255 reaches a `Preprocessing` layer on its own scale and in its own order."""
    colours = _arriving_colours(model)
    return bool(colours) and all(_is_plain(colour) for colour in colours)


def _is_plain(colour: np.ndarray) -> bool:
    is_gray = np.ptp(colour) < 1
    if is_gray:
        return _COLOUR.min() <= colour[0] <= _COLOUR.max() + 1
    return np.allclose(colour, np.resize(_COLOUR, len(colour)), atol=10)


def _is_normalised(colour: np.ndarray) -> bool:
    sent, means = np.resize(_COLOUR, len(colour)), np.resize(PIXELS["caffe"].mean, len(colour))
    if np.allclose(colour, sent / 257, rtol=1e-4):
        return False  # This model takes 16-bit images.
    lost_its_mean = any(np.allclose(colour, order - means, atol=25) for order in (sent, sent[::-1]))
    return lost_its_mean or np.abs(colour).max() <= 3


def _arriving_colours(model: keras.Model) -> list[np.ndarray]:
    """What has become of `_COLOUR` at each `Preprocessing` layer. Only the layers in front of those are run."""
    arriving: list[Lazy] = []

    def visit(call: Call, sources: list[Lazy]) -> list[Lazy]:
        layer = call.operation
        if isinstance(layer, PixelNormalization):
            arriving.extend(sources if not layer.given else [])
            return [lambda: None]
        if (nested := graph_of(layer)) is not None and len(nested.inputs) == len(sources):
            return walk(nested, sources, visit)

        @cache
        def outputs() -> list[Tensor | None]:
            tensors = [source() for source in sources]
            if any(tensor is None for tensor in tensors):
                return [None] * len(call.outputs)
            # Augmentation layers would otherwise take this for training.
            mode = {"training": False} if takes_training_argument(layer) else {}
            return repeat_call(call, layer, tensors, **mode)

        return [lambda port=port: outputs()[port] for port in range(len(call.outputs))]  # type: ignore[misc]

    if (graph := graph_of(model)) is None:
        return []
    inputs: list[Lazy] = [partial(_plain_image, x) for x in graph.inputs]
    walk(graph, inputs, visit)
    images = [np.asarray(image, np.float32) for source in arriving if (image := source()) is not None]
    return [image[0, image.shape[1] // 2, image.shape[2] // 2] for image in images if image.ndim == 4]


def _plain_image(model_input: Tensor) -> Tensor | None:
    if len(model_input.shape) != 4 or not model_input.shape[-1]:
        return None
    _, height, width, channels = model_input.shape
    image = np.empty((1, height or _SIDE, width or _SIDE, channels), np.float32)
    image[...] = np.resize(_COLOUR, channels)
    image[0, 0, 0], image[0, -1, -1] = 0, 255  # A step that stretches the contrast then leaves the colour alone.
    return keras.ops.cast(image, model_input.dtype)
