"""What the layers in front of a `Preprocessing` layer do to pixels, found by sending one colour through them.

That layer takes RGB in 0..255. A `preprocess_input` or `/ 255` left over from other code ruins the model's answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import keras
import numpy as np

from resnet_keras.graph.walk import graph_of, walk
from resnet_keras.network.base import Tensor
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.utils.keras_internals import Call, repeat_call, takes_training_argument
from resnet_keras.utils.pixels import PIXELS

_COLOUR = np.array([200.0, 100.0, 30.0])
_SIDE = 256  # for an input of any size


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


@dataclass(eq=False)
class _Source:
    """How to compute a tensor of the model: it is an input, or else one output of a call on other such tensors."""

    tensor: Tensor
    call: Call = None
    inputs: Sequence["_Source"] = ()


def _arriving_colours(model: keras.Model) -> list[np.ndarray]:
    """What has become of `_COLOUR` at each `Preprocessing` layer."""
    colours = []
    known: dict[_Source, Tensor | None] = {}
    for source in _inputs_of_preprocessing(model):
        image = _compute(source, known)
        if image is not None and len(image.shape) == 4:
            _, height, width, _ = image.shape
            colours.append(np.asarray(image, np.float32)[0, height // 2, width // 2])
    return colours


def _inputs_of_preprocessing(model: keras.Model) -> list[_Source]:
    """What each `Preprocessing` layer that expects plain pixels reads. Nothing is run yet."""
    found: list[_Source] = []

    def visit(call: Call, inputs: list[_Source]) -> list[_Source]:
        layer, nested = call.operation, graph_of(call.operation)
        if nested is not None and len(nested.inputs) == len(inputs):
            return walk(nested, inputs, visit)
        if isinstance(layer, PixelNormalization) and not layer.given:
            found.extend(inputs)
        return [_Source(output, call, inputs) for output in call.outputs]

    if (graph := graph_of(model)) is not None:
        walk(graph, [_Source(tensor) for tensor in graph.inputs], visit)
    return found


def _compute(source: _Source, known: dict[_Source, Tensor | None]) -> Tensor | None:
    """Run the layers that lead to a tensor on a plain image. None if it does not come from plain images alone."""
    if source.call is None:
        return _plain_image(source.tensor)
    layer = source.call.operation
    if isinstance(layer, PixelNormalization) and layer.given:
        return None
    if source not in known:
        inputs = [_compute(each, known) for each in source.inputs]
        known[source] = None
        if all(tensor is not None for tensor in inputs):
            # Augmentation layers would otherwise take this for training.
            mode = {"training": False} if takes_training_argument(layer) else {}
            outputs = repeat_call(source.call, layer, inputs, **mode)
            known[source] = next(y for x, y in zip(source.call.outputs, outputs, strict=True) if x is source.tensor)
    return known[source]


def _plain_image(model_input: Tensor) -> Tensor | None:
    if len(model_input.shape) != 4 or not model_input.shape[-1]:
        return None
    _, height, width, channels = model_input.shape
    image = np.empty((1, height or _SIDE, width or _SIDE, channels), np.float32)
    image[...] = np.resize(_COLOUR, channels)
    image[0, 0, 0], image[0, -1, -1] = 0, 255  # A step that stretches the contrast then leaves the colour alone.
    return keras.ops.cast(image, model_input.dtype)
