"""The layer that turns RGB in 0..255 into what a set of weights was trained on."""

from typing import Any

import numpy as np
from keras import ops

from resnet_keras.network.base import Shape, Tensor
from resnet_keras.network.card import FactsLayer
from resnet_keras.network.facts import Facts
from resnet_keras.utils.pixel_watch import PixelWatch
from resnet_keras.utils.pixels import Pixels


class PixelNormalization(FactsLayer):
    """Orders the colours, subtracts the mean and divides by the deviation.

    Models hold its subclass `Preprocessing`, which can also look the pixels up in a preset or a weight file.

    Args:
        pixels: what is to come out.
        given: the normalisation that the input has already had, which is undone first.
    """

    def __init__(self, pixels: Pixels, given: Pixels | None = None, **kwargs: Any) -> None:
        super().__init__(**{"name": "preprocessing", **kwargs, "autocast": False})
        self.pixels, self.given = pixels, given
        self._watch = PixelWatch()

    def facts_to_store(self) -> Facts:
        return Facts(pixels=self.pixels, given=self.given)

    def adopt(self, facts: Facts) -> None:
        self.pixels = facts.pixels or self.pixels

    def call(self, inputs: Tensor) -> Tensor:
        x = ops.cast(inputs, "float32")
        if self.given:
            x = x * np.array(self.given.std, np.float32) + np.array(self.given.mean, np.float32)
        else:
            self._watch.look_at(inputs)

        channels = self.compute_output_shape(inputs.shape)[-1]
        input_is_bgr = self.given is not None and self.given.bgr
        if self.pixels.bgr != input_is_bgr and x.shape[-1] >= 3:
            colours = ops.flip(x[..., :3], axis=-1)  # A flip is far quicker than a gather along the last axis.
            x = colours if channels == 3 else ops.concatenate([colours, x[..., 3:]], axis=-1)

        # Channel i is scaled as colour i % 3. Gray input becomes three channels here, by broadcasting.
        x = x - np.resize(self.pixels.mean, channels).astype(np.float32)
        if set(self.pixels.std) != {1}:
            x = x / np.resize(self.pixels.std, channels).astype(np.float32)
        return ops.cast(x, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> tuple[Any, ...]:
        channels = input_shape[-1]
        return (*input_shape[:-1], 3 if channels == 1 else channels)
