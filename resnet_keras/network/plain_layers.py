"""The layers around a ResNet that can be rebuilt from a file: a fixed list of Keras's own, with plain settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras

from resnet_keras.network.base import Tensor, serializable
from resnet_keras.utils.pixels import LARGEST_SIDE

_WARPING = "fill_mode fill_value interpolation"
# Each kind of layer, with the settings that are handed to it.
GEOMETRY = {
    "CenterCrop": "height width",
    "Cropping2D": "cropping",
    "RandomCrop": "height width",
    "Resizing": "height width interpolation antialias crop_to_aspect_ratio pad_to_aspect_ratio fill_mode fill_value",
    "UpSampling2D": "size interpolation",
    "ZeroPadding2D": "padding",
}
TRAINING_ONLY = {
    "Dropout": "rate noise_shape",
    "GaussianDropout": "rate",
    "GaussianNoise": "stddev",
    "RandomBrightness": "factor value_range",
    "RandomContrast": "factor value_range",
    "RandomFlip": "mode",
    "RandomRotation": f"factor {_WARPING}",
    "RandomTranslation": f"height_factor width_factor {_WARPING}",
    "RandomZoom": f"height_factor width_factor {_WARPING}",
    "SpatialDropout2D": "rate",
}
WEIGHTED = {
    "BatchNormalization": "axis momentum epsilon center scale",
    "Dense": "units activation use_bias",
    "LayerNormalization": "axis epsilon center scale",
    "PReLU": "shared_axes",
}
KINDS = {
    **GEOMETRY,
    **TRAINING_ONLY,
    **WEIGHTED,
    "Activation": "activation",
    "AveragePooling2D": "pool_size strides padding",
    "ELU": "alpha",
    "Flatten": "",
    "GlobalAveragePooling2D": "keepdims",
    "GlobalMaxPooling2D": "keepdims",
    "LeakyReLU": "negative_slope",
    "MaxPooling2D": "pool_size strides padding",
    "ReLU": "max_value negative_slope threshold",
    "Softmax": "axis",
    "UnitNormalization": "axis",
}
GLOBAL_POOLS = {"avg": "GlobalAveragePooling2D", "max": "GlobalMaxPooling2D"}
# These mean the same in every Keras. `hard_sigmoid`, for one, does not.
_ACTIVATIONS = (
    *("elu", "exponential", "gelu", "leaky_relu", "linear", "log_softmax", "mish", "relu", "relu6", "selu"),
    *("sigmoid", "silu", "softmax", "softplus", "softsign", "swish", "tanh"),
)
_OLDER_KEYS = {
    "alpha": "negative_slope",
    "bias": "use_bias",
    "border_mode": "padding",
    "output_dim": "units",
    "p": "rate",
}
# These settings never change what a trained layer computes.
_HARMLESS_KEY = re.compile(
    r"name|dtype|trainable|seed|rng_type|init|renorm\w*|synchronized"
    r"|(batch_)?input_\w+|\w+_(initializer|regularizer|constraint)"
)
_UNUSED_VALUES = (None, False, "channels_last", "tf")
LARGEST_UPSAMPLING = 32
_LARGEST = dict.fromkeys(("height", "width", "padding", "pool_size", "strides", "noise_shape"), LARGEST_SIDE)
_LARGEST["size"] = LARGEST_UPSAMPLING
_INTERPOLATIONS = ("area", "bicubic", "bilinear", "lanczos3", "lanczos5", "nearest")
# Keras looks at these settings only when the layer runs.
_IS_VALID: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(("height", "width"), lambda value: type(value) is int and value > 0),
    "epsilon": lambda value: isinstance(value, int | float) and value >= 0,
    "interpolation": lambda value: value in _INTERPOLATIONS,
}
MOST_LAYERS = 64  # on each side of the ResNet


def _off_by_default(kind: str) -> type:
    """Keras's augmentation acts in a plain `model(x)` too. This subclass of it waits for `training=True`."""
    original = getattr(keras.layers, kind)

    def call(self: keras.layers.Layer, data: Tensor, training: bool = False) -> Tensor:
        return original.call(self, data, training=training)

    return serializable(type(kind, (original,), {"call": call, "__module__": __name__}))


_CLASSES = {kind: _off_by_default(kind) if kind.startswith("Random") else getattr(keras.layers, kind) for kind in KINDS}


class NotPlainError(ValueError):
    """A layer, or the way that layers are joined, cannot be rebuilt exactly. The message says which, and why."""


@dataclass(frozen=True)
class PlainLayer:
    """What it takes to make a layer again. Making one checks it against `KINDS`, or raises a NotPlainError.

    Attributes:
        name: the one that it has in its model or file.
        kind: the name of its class in `keras.layers`.
        settings: its config in any Keras. Only those that `KINDS` lists are kept.
    """

    name: str
    kind: str
    settings: dict[str, Any]

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise NotPlainError(f"{self.name} is a {self.kind} layer")
        wanted, kept = KINDS[self.kind].split(), {}
        for key, value in self.settings.items():
            key = key if key in wanted else _OLDER_KEYS.get(key, key)
            if key in wanted:
                kept[key] = self._checked(key, value)
            elif value not in _UNUSED_VALUES and not _HARMLESS_KEY.fullmatch(key):
                raise NotPlainError(f"{self.name} has {key}={value!r:.40}")
        object.__setattr__(self, "settings", kept)

    def _checked(self, key: str, value: Any) -> Any:
        if key == "activation":
            if isinstance(value, dict):  # Keras 3 stores tf.nn.relu with its module, and a layer with its config.
                is_tensorflows = str(value.get("module")).startswith("tensorflow.python.ops.")
                value = value.get("config") if is_tensorflows else f"{value.get('class_name')} object"
            value = "softmax" if value == "softmax_v2" else value or "linear"  # tf.nn.softmax is stored so.
            if value not in _ACTIVATIONS:
                raise NotPlainError(f"{self.name} has the activation {value!r:.40}")
        if key in _IS_VALID and not _IS_VALID[key](value):
            raise NotPlainError(f"{self.name} has {key}={value!r:.40}")
        if isinstance(value, list | tuple):
            items = tuple(self._checked(key, item) for item in value)
            return items[0] if key == "axis" and len(items) == 1 else items
        if not isinstance(value, int | float | str | None):
            raise NotPlainError(f"{self.name} has {key}={value!r:.40}")
        if isinstance(value, int | float) and key in _LARGEST and value > _LARGEST[key]:
            raise NotPlainError(f"the {key} of {self.name} is past the limit of {_LARGEST[key]:,}")
        return value

    def build(self, name: str, **settings: Any) -> keras.layers.Layer:
        """A new layer under this name. The `settings` win over its own."""
        return _CLASSES[self.kind](**self.settings | settings, name=name)


def global_pool(pooling: str) -> PlainLayer:
    """The pool that `pooling="avg"` or `"max"` stands for."""
    return PlainLayer(f"{pooling}_pool", GLOBAL_POOLS[pooling], {})


def pooling_of(layers: tuple[PlainLayer, ...]) -> str | None:
    """The `pooling` of the global pool among these layers, if they have one."""
    kinds = {layer.kind for layer in layers}
    return next((pooling for pooling, kind in GLOBAL_POOLS.items() if kind in kinds), None)


def is_pool_and_dense(layers: tuple[PlainLayer, ...]) -> bool:
    """Whether a top is the usual one at inference: a global pool, and one dense layer."""
    acting = [layer.kind for layer in layers if layer.kind not in TRAINING_ONLY]
    return len(acting) == 2 and acting[0] in GLOBAL_POOLS.values() and acting[1] == "Dense"
