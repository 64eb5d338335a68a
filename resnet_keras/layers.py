"""The backbone's own layers."""

import json
from dataclasses import asdict
from typing import Any

import keras
import numpy as np
from keras import ops

from resnet_keras.anatomy import Anatomy, Node
from resnet_keras.checkpoints import open_checkpoint
from resnet_keras.errors import WeightsError
from resnet_keras.files import PathLike
from resnet_keras.pixel_watch import PixelWatch
from resnet_keras.presets import PRESETS, usual_pixels
from resnet_keras.variants import VARIANTS, Pixels

Tensor = Any  # a Keras tensor, or a tensor of the backend
Shape = tuple[int | None, ...]
serializable = keras.saving.register_keras_serializable("resnet_keras")


@serializable
class FixedBatchNormalization(keras.layers.Layer):
    """Batch normalisation whose gamma, beta, mean and variance never change in training.

    Gradients pass through to the input. The arithmetic is float32 under any dtype policy.
    """

    def __init__(
        self, epsilon: float = 1e-3, axis: int = -1, moving_variance_initializer: Any = "ones", **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.epsilon, self.axis = epsilon, axis
        self.moving_variance_initializer = keras.initializers.get(moving_variance_initializer)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        def fixed(name: str, initializer: Any) -> keras.Variable:
            shape = (input_shape[self.axis],)
            return self.add_weight(name=name, shape=shape, initializer=initializer, trainable=False, autocast=False)

        self.gamma = fixed("gamma", "ones")
        self.beta = fixed("beta", "zeros")
        self.moving_mean = fixed("moving_mean", "zeros")
        self.moving_variance = fixed("moving_variance", self.moving_variance_initializer)

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        shape = [1] * len(inputs.shape)
        shape[self.axis] = -1
        scale, shift = (ops.reshape(vector, shape) for vector in scale_and_shift(self))
        return ops.cast(ops.cast(inputs, scale.dtype) * scale + shift, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        initializer = keras.initializers.serialize(self.moving_variance_initializer)
        own = {"epsilon": self.epsilon, "axis": self.axis, "moving_variance_initializer": initializer}
        return super().get_config() | own


def scale_and_shift(norm: keras.layers.Layer) -> tuple[Tensor, Tensor]:
    """What a batch normalisation multiplies by and then adds, at inference."""
    scale = ops.rsqrt(norm.moving_variance + norm.epsilon) * norm.gamma
    return scale, norm.beta - scale * norm.moving_mean


class Noting(keras.layers.Layer):
    """A weightless layer that leaves a note in `.weights.h5` files, which have no config."""

    @property
    def note(self) -> dict[str, Any]:
        raise NotImplementedError

    def adopt(self, note: dict[str, Any]) -> None:
        """Take over what came with newly loaded weights."""

    def graph_facts(self) -> dict[str, Any]:
        """What a config would tell, read off the graph at the moment of saving."""
        return {}

    def save_own_variables(self, store: Any) -> None:
        store["note"] = np.frombuffer(json.dumps(self.note | self.graph_facts()).encode(), np.uint8)

    def load_own_variables(self, store: Any) -> None:
        if "note" in list(store.keys()):
            self.adopt(json.loads(np.asarray(store["note"]).tobytes()))


@serializable
class Card(Noting):
    """An identity at the start of the stem that carries the variant, pixels and labels into every saved file."""

    def __init__(self, note: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self._note = "{}"  # as text, which Keras does not track
        self.update(**note)

    @property
    def note(self) -> dict[str, Any]:
        return json.loads(self._note)

    def update(self, **entries: Any) -> None:
        self._note = json.dumps({key: value for key, value in (self.note | entries).items() if value is not None})
        if self.note.get("frcnn"):
            avoid_xla(self)

    def add_labels(self, labels: dict[str, Any]) -> None:
        """Record class names, by the name of the dense layer that has them."""
        self.update(labels=self.note.get("labels", {}) | labels)

    def adopt(self, note: dict[str, Any]) -> None:
        self.add_labels(note.get("labels", {}))
        if not self.note.get("frcnn"):  # there, the script decides the pixels
            self.update(pixels=note.get("pixels"))

    def graph_facts(self) -> dict[str, Any]:
        later = [self]
        for layer in later:
            readers = dict.fromkeys(call.operation for call in layer._outbound_nodes)
            later += [reader for reader in readers if reader not in later]
        anatomy = Anatomy([Node.of_layer(layer, layer.name) for layer in later])
        sides = self.input.shape[1:3]
        return {"output_stride": anatomy.output_stride() or "other", "input_size": sides if all(sides) else None}

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(inputs.shape, inputs.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"note": self.note}


def avoid_xla(layer: keras.layers.Layer) -> keras.layers.Layer:
    """Keep `compile`'s default from choosing XLA, which would compile anew for each image size."""
    layer.supports_jit = keras.backend.backend() != "tensorflow"
    return layer


@serializable
class Preprocessing(Noting):
    """RGB in 0..255 goes in; what `weights` were trained on comes out.

    Gray input comes out as three channels. In other input, channel i is scaled as colour i % 3.

    Args:
        weights: "imagenet", a preset, a variant (for its ImageNet weights), or the path of a weight file.
        given: the normalisation that the input has already had, which is undone first.
    """

    def __init__(
        self,
        weights: PathLike | Pixels | dict[str, Any] = "imagenet",
        given: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"name": "preprocessing", **kwargs, "autocast": False})
        self.pixels = _pixels_of(weights)
        self.given = Pixels(**given) if given else None
        self._watch = PixelWatch()

    @property
    def note(self) -> dict[str, Any]:
        return {"pixels": asdict(self.pixels)}

    def adopt(self, note: dict[str, Any]) -> None:
        self.pixels = _pixels_of(note.get("pixels") or self.pixels)

    def call(self, inputs: Tensor) -> Tensor:
        if not self.given:
            self._watch.look_at(inputs)
        x, channels = ops.cast(inputs, "float32"), self.compute_output_shape(inputs.shape)[-1]
        if self.given:
            x = x * np.array(self.given.std, np.float32) + np.array(self.given.mean, np.float32)
        if self.pixels.bgr != bool(self.given and self.given.bgr) and x.shape[-1] >= 3:
            # Far quicker than a gather along the last axis.
            colours = ops.flip(x[..., :3], axis=-1)
            x = colours if channels == 3 else ops.concatenate([colours, x[..., 3:]], axis=-1)
        mean, std = (np.resize(values, channels).astype(np.float32) for values in (self.pixels.mean, self.pixels.std))
        x = x - mean
        return ops.cast(x if (std == 1).all() else x / std, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> tuple[Any, ...]:
        return (*input_shape[:-1], 3 if input_shape[-1] == 1 else input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"weights": asdict(self.pixels), "given": self.given and asdict(self.given)}


def _pixels_of(weights: PathLike | Pixels | dict[str, Any]) -> Pixels:
    if isinstance(weights, Pixels):
        return weights
    if isinstance(weights, dict):
        return Pixels(**weights)
    if weights in PRESETS:
        return PRESETS[str(weights)].pixels
    if weights == "imagenet" or weights in VARIANTS:
        return usual_pixels("torchvision" if weights == "imagenet" else str(weights))
    with open_checkpoint(weights) as checkpoint:
        if checkpoint.pixels is None:
            raise WeightsError("it does not tell how its images were preprocessed")
        return checkpoint.pixels
