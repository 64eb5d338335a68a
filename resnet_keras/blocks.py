"""The parts of a ResNet, as functions on Keras tensors. Their defaults give the keras-frcnn network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
from keras import layers

from resnet_keras.errors import one_of
from resnet_keras.layers import Card, FixedBatchNormalization, Tensor
from resnet_keras.naming import block_label, place_of
from resnet_keras.variants import DEPTHS, Traits, traits_of

NORMS = {"fixed": FixedBatchNormalization, "batch": layers.BatchNormalization}
Size = int | Sequence[int]


@dataclass(frozen=True)
class _Style:
    traits: Traits
    norm: str
    trainable: bool

    def conv_norm(
        self,
        x: Tensor,
        names: tuple[str, str],
        filters: int,
        size: Size,
        *,
        gain: float = 1.0,
        variance: float = 1.0,
        **conv: Any,
    ) -> Tensor:
        """A conv and its batch normalisation. `gain` and `variance` only shape the random start."""
        fixed = one_of("norm", self.norm, NORMS) == "fixed"
        x = layers.Conv2D(
            filters,
            size,
            use_bias=self.traits.conv_bias,
            kernel_initializer=keras.initializers.VarianceScaling(2 * gain**2 if fixed else 2, distribution="uniform"),
            trainable=self.trainable,
            name=names[0],
            **conv,
        )(x)
        # A fixed gamma would stay small for ever, so there the kernel starts small instead.
        live = {"momentum": 0.9, "gamma_initializer": keras.initializers.Constant(gain)}
        return NORMS[self.norm](
            epsilon=self.traits.epsilon,
            moving_variance_initializer="ones" if variance == 1 else keras.initializers.Constant(variance),
            trainable=self.trainable,
            name=names[1],
            **({} if fixed else live),
        )(x)


def _pair(size: Size) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)


def _relu(x: Tensor, name: str) -> Tensor:
    return layers.Activation("relu", name=f"{name}_relu")(x)


def stem(
    input_tensor: Tensor,
    trainable: bool = True,
    *,
    variant: str = "keras-frcnn",
    norm: str = "fixed",
    filters: int = 64,
    note: dict[str, Any] | None = None,
) -> Tensor:
    """Stage 1: pad, 7x7 conv, batch normalisation, ReLU and max pool. The output has stride 4.

    `note` goes on the model's `Card`. If it names the input's `pixels`, random weights start at their scale.
    """
    style = _Style(traits := traits_of(variant), norm, trainable)
    x = Card({"writer": "resnet_keras", "variant": variant, **(note or {})}, name="card")(input_tensor)
    spread = 58 / note["pixels"]["std"][0] if note and note.get("pixels") else 1.0  # a photo's is about 58
    if traits.stem_conv != "same":
        x = layers.ZeroPadding2D(3, name="conv1_pad")(x)
    padding = "same" if traits.stem_conv == "same" else "valid"
    x = style.conv_norm(x, ("conv1", "bn_conv1"), filters, 7, strides=2, padding=padding, variance=spread**2)
    x = _relu(x, "conv1")
    # After a ReLU, padding with zeros does not change a maximum.
    if zeros := {"pad 1": (1, 1), "ceil": (0, 1)}.get(str(traits.stem_pool)):
        x = layers.ZeroPadding2D((zeros, zeros), name="pool1_pad")(x)
    return layers.MaxPooling2D(3, 2, "same" if traits.stem_pool == "same" else "valid", name="pool1")(x)


def _residual(
    x: Tensor,
    kernel_size: Size,
    filters: Sequence[int],
    label: str,
    style: _Style,
    projection: Size | None,
    dilation: tuple[int, int] = (1, 1),
) -> Tensor:
    """One block. `projection` is the stride of the shortcut's conv, or None for an identity shortcut.

    `dilation` holds the rates up to and after the conv that has, or would have had, the stride.
    """
    if len(filters) not in (2, 3):
        raise ValueError(f"filters must hold three widths (a bottleneck) or two (depths 18 and 34), not {filters}")
    if label[0] in "2345" and not place_of(f"res{label}_branch1"):
        raise ValueError(f"block must be a letter, or b1, b2 and so on, not {label[1:]!r}")
    if projection is None and x.shape[-1] != filters[-1]:
        raise ValueError(
            f"identity_block {label} adds its input ({x.shape[-1]} channels) to its output ({filters[-1]}): "
            "use conv_block to change the width"
        )
    sizes = (1, kernel_size, 1) if len(filters) == 3 else (kernel_size, kernel_size)
    strided = int(len(filters) == 3 and style.traits.stride_on == "3x3")

    y = x
    for index, (width, size) in enumerate(zip(filters, map(_pair, sizes), strict=True)):
        name, last = f"{label}_branch2{'abc'[index]}", index == len(filters) - 1
        strides = _pair(projection or 1) if index == strided else (1, 1)
        rate = dilation[index > strided] if size != (1, 1) else 1
        padding = "same"
        if strides != (1, 1) and size != (1, 1):  # "same" would pad an even side at one end only
            y = layers.ZeroPadding2D([side // 2 for side in size], name=f"res{name}_pad")(y)
            padding = "valid"
        names, gain = (f"res{name}", f"bn{name}"), 0.1 if last else 1.0
        y = style.conv_norm(y, names, width, size, gain=gain, strides=strides, padding=padding, dilation_rate=rate)
        y = y if last else _relu(y, f"res{name}")

    if projection is not None:
        x = style.conv_norm(x, (f"res{label}_branch1", f"bn{label}_branch1"), filters[-1], 1, strides=projection)
    return _relu(layers.Add(name=f"res{label}")([y, x]), f"res{label}")


def conv_block(
    input_tensor: Tensor,
    kernel_size: Size,
    filters: Sequence[int],
    stage: int,
    block: str,
    strides: Size = (2, 2),
    trainable: bool = True,
    *,
    variant: str = "keras-frcnn",
    norm: str = "fixed",
) -> Tensor:
    """A residual block with a conv on its shortcut, so that it can change the width and the resolution.

    `filters` holds three widths for a bottleneck, or two for the block of depths 18 and 34.
    `stage` and `block` name the layers: stage 3, block "a" gives `res3a_branch2a` and so on.
    """
    style = _Style(traits_of(variant), norm, trainable)
    return _residual(input_tensor, kernel_size, filters, f"{stage}{block}", style, strides)


def identity_block(
    input_tensor: Tensor,
    kernel_size: Size,
    filters: Sequence[int],
    stage: int,
    block: str,
    trainable: bool = True,
    *,
    variant: str = "keras-frcnn",
    norm: str = "fixed",
) -> Tensor:
    """A residual block whose shortcut is its input. The arguments are those of `conv_block`."""
    style = _Style(traits_of(variant), norm, trainable)
    return _residual(input_tensor, kernel_size, filters, f"{stage}{block}", style, None)


def stage(
    input_tensor: Tensor,
    number: int,
    depth: int = 50,
    trainable: bool = True,
    *,
    variant: str = "keras-frcnn",
    norm: str = "fixed",
    strides: int | None = None,
    dilation: int = 1,
) -> Tensor:
    """All the blocks of stage 2, 3, 4 or 5. With `dilation`, the stage keeps its input's resolution."""
    row, style = DEPTHS[one_of("depth", depth, DEPTHS)], _Style(traits_of(variant), norm, trainable)
    filters, count = row.filters(number), row.blocks[one_of("stage", number, (2, 3, 4, 5)) - 2]
    strides = strides or (1 if number == 2 or dilation > 1 else 2)
    projection = strides if strides > 1 or input_tensor.shape[-1] != filters[-1] else None
    x = _residual(input_tensor, 3, filters, f"{number}a", style, projection, (max(dilation // 2, 1), dilation))
    for index in range(1, count):
        x = _residual(x, 3, filters, f"{number}{block_label(index, count)}", style, None, (dilation, dilation))
    return x
