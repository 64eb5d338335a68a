"""The parts of a ResNet, as functions on Keras tensors. Their defaults give the keras-frcnn network.

The network is that of He et al., "Deep Residual Learning for Image Recognition": a stem, then four stages of residual
blocks. Each block adds a branch of two or three convs to its own input.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from keras import layers

from resnet_keras.network.base import Tensor
from resnet_keras.network.card import Card
from resnet_keras.network.facts import OUR_WRITER, Facts
from resnet_keras.network.layer_names import block_label, position_of
from resnet_keras.network.preactivation import preactivation_stage
from resnet_keras.network.style import BeforeAdd, Size, Style
from resnet_keras.network.variants import DEPTHS, KERAS_VARIANTS, traits_of
from resnet_keras.utils.errors import one_of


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
    dilation: int = 1,
    before_add: BeforeAdd | None = None,
    prefix: str = "",
    like_keras: bool = False,
) -> Tensor:
    """A residual block with a conv on its shortcut, so that it can change the width and the resolution.

    Args:
        input_tensor: a Keras tensor of (batch, height, width, channels).
        kernel_size: usually 3. A bottleneck has it in its middle conv, and a block of two convs in both.
        filters: the widths of the convs: three for a bottleneck, or two for the block of depths 18 and 34.
        stage: the stage's number, which goes into the layer names.
        block: the block's letter, or b1, b2 and so on. Stage 3, block "a" gives `res3a_branch2a`.
        strides: 2 halves the resolution, and 1 keeps it.
        trainable: whether the block's weights learn.
        variant: which library's ResNet to follow. It must be the one that the weights come from.
        norm: "fixed" for `FixedBatchNormalization`, or "batch" for Keras's `BatchNormalization`.
        dilation: 2 or 4, with `strides=1`, for the first block of a dilated stage.
        before_add: a function from the branch's output to a tensor of its shape, such as squeeze-and-excitation.
        prefix: a word to put before each layer's name, so that one model can hold several ResNets.
        like_keras: whether the layers have the names, order and random start that keras.applications gives them.

    Example:
        >>> x = keras.Input((56, 56, 256))
        >>> rk.conv_block(x, 3, [128, 128, 512], stage=3, block="a").shape
        (None, 28, 28, 512)
    """
    label, style = _checked_label(filters, stage, block, variant), Style(variant, norm, trainable, prefix, like_keras)
    branch = _bottleneck if len(filters) == 3 else _basic
    # Up to the conv that would have had the stride, a dilated stage works on the cells of the stage before.
    x = branch(input_tensor, kernel_size, filters, label, style, strides, max(dilation // 2, 1), dilation)
    shortcut = style.conv_norm(input_tensor, f"{label}_branch1", filters[-1], 1, strides)
    x = style.add(x, shortcut, f"res{label}", before_add)
    return style.relu(x, f"res{label}")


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
    dilation: int = 1,
    before_add: BeforeAdd | None = None,
    prefix: str = "",
    like_keras: bool = False,
) -> Tensor:
    """A residual block whose shortcut is its input, so that its output has the same shape.

    Args:
        input_tensor: a Keras tensor of (batch, height, width, channels), with as many channels as the last conv.
        kernel_size: usually 3. A bottleneck has it in its middle conv, and a block of two convs in both.
        filters: the widths of the convs: three for a bottleneck, or two for the block of depths 18 and 34.
        stage: the stage's number, which goes into the layer names.
        block: the block's letter, or b1, b2 and so on. Stage 3, block "b" gives `res3b_branch2a`.
        trainable: whether the block's weights learn.
        variant: which library's ResNet to follow. It must be the one that the weights come from.
        norm: "fixed" for `FixedBatchNormalization`, or "batch" for Keras's `BatchNormalization`.
        dilation: that of the 3x3 convs.
        before_add: a function from the branch's output to a tensor of its shape, such as squeeze-and-excitation.
        prefix: a word to put before each layer's name, so that one model can hold several ResNets.
        like_keras: whether the layers have the names, order and random start that keras.applications gives them.

    Example:
        >>> x = keras.Input((28, 28, 512))
        >>> rk.identity_block(x, 3, [128, 128, 512], stage=3, block="b").shape
        (None, 28, 28, 512)
    """
    label, style = _checked_label(filters, stage, block, variant), Style(variant, norm, trainable, prefix, like_keras)
    if input_tensor.shape[-1] != filters[-1]:
        raise ValueError(
            f"identity_block {label} adds its input ({input_tensor.shape[-1]} channels) to its output "
            f"({filters[-1]}): use conv_block to change the width"
        )
    branch = _bottleneck if len(filters) == 3 else _basic
    x = branch(input_tensor, kernel_size, filters, label, style, 1, dilation, dilation)
    x = style.add(x, input_tensor, f"res{label}", before_add)
    return style.relu(x, f"res{label}")


def _bottleneck(
    x: Tensor,
    kernel_size: Size,
    filters: Sequence[int],
    label: str,
    style: Style,
    strides: Size,
    dilation_before: int,
    dilation_after: int,
) -> Tensor:
    """The branch of depths 50 and up: a 1x1 conv narrows, a 3x3 conv looks around, and a 1x1 conv widens again."""
    strides_1x1: Size
    strides_3x3: Size
    if style.traits.stride_on == "1x1":  # as in the paper
        strides_1x1, strides_3x3, dilation = strides, 1, dilation_after
    else:  # as in torchvision
        strides_1x1, strides_3x3, dilation = 1, strides, dilation_before

    x = style.conv_norm(x, f"{label}_branch2a", filters[0], 1, strides_1x1)
    x = style.relu(x, f"res{label}_branch2a")
    x = style.conv_norm(x, f"{label}_branch2b", filters[1], kernel_size, strides_3x3, dilation)
    x = style.relu(x, f"res{label}_branch2b")
    return style.conv_norm(x, f"{label}_branch2c", filters[2], 1, ends_branch=True)


def _basic(
    x: Tensor,
    kernel_size: Size,
    filters: Sequence[int],
    label: str,
    style: Style,
    strides: Size,
    dilation_before: int,
    dilation_after: int,
) -> Tensor:
    """The branch of depths 18 and 34: two 3x3 convs."""
    x = style.conv_norm(x, f"{label}_branch2a", filters[0], kernel_size, strides, dilation_before)
    x = style.relu(x, f"res{label}_branch2a")
    return style.conv_norm(x, f"{label}_branch2b", filters[1], kernel_size, 1, dilation_after, ends_branch=True)


def _checked_label(filters: Sequence[int], stage: int, block: str, variant: str) -> str:
    """The block's part of its layers' names, such as "3a"."""
    if traits_of(variant).preactivation:
        raise ValueError(f"variant {variant!r} has blocks of another kind: build it with rk.stage")
    if len(filters) not in (2, 3):
        raise ValueError(f"filters must hold three widths (a bottleneck) or two (depths 18 and 34), not {filters}")
    # The loader could not find a block of the usual stages under any other kind of name.
    if str(stage) in ("2", "3", "4", "5") and not position_of(f"res{stage}{block}_branch1"):
        raise ValueError(f"block must be a letter, or b1, b2 and so on, not {block!r}")
    return f"{stage}{block}"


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
    width_factor: int = 1,
    before_add: BeforeAdd | None = None,
    prefix: str = "",
    like_keras: bool = False,
) -> Tensor:
    """All the blocks of one stage: a `conv_block` that changes the shape, then identity blocks.

    Args:
        input_tensor: the output of the stem, or of the stage before.
        number: 2, 3, 4 or 5.
        depth: 18, 34, 50, 101 or 152, which decides the kind and the number of blocks.
        trainable: whether the stage's weights learn.
        variant: which library's ResNet to follow. It must be the one that the weights come from.
        norm: "fixed" for `FixedBatchNormalization`, or "batch" for Keras's `BatchNormalization`.
        strides: those of the first block. None: 2, except in stage 2 and in a dilated stage.
        dilation: 2 to keep the input's resolution, or 4 after a stage that did so.
        width_factor: 2 for Wide ResNet, which has twice the channels inside each bottleneck.
        before_add: a function that each block applies to its branch. See `conv_block`.
        prefix: a word to put before each layer's name, so that one model can hold several ResNets.
        like_keras: whether the layers have the names, order and random start that keras.applications gives them.

    Example:
        >>> x = rk.stem(keras.Input((224, 224, 3)), variant="torchvision")
        >>> rk.stage(x, 2, depth=50, variant="torchvision").shape
        (None, 56, 56, 256)
    """
    one_of("stage", number, (2, 3, 4, 5))
    layout = replace(DEPTHS[one_of("depth", depth, DEPTHS)], width_factor=width_factor)
    one_of("width_factor", width_factor, layout.width_factors)
    if traits_of(variant).preactivation:
        if strides is not None or dilation > 1:
            raise ValueError(f"variant {variant!r} keeps its own strides, so it takes no strides or dilation")
        style = Style(variant, norm, trainable, prefix, like_keras)
        return preactivation_stage(input_tensor, number, layout, style, before_add)
    filters, count = layout.filters(number), layout.blocks[number - 2]
    if strides is None:
        strides = 1 if number == 2 or dilation > 1 else 2
    shared: dict[str, Any] = {"trainable": trainable, "variant": variant, "norm": norm, "dilation": dilation}
    shared |= {"before_add": before_add, "prefix": prefix, "like_keras": like_keras}

    # In depths 18 and 34, stage 2 keeps the stem's shape, so its first block needs no conv on its shortcut.
    if strides == 1 and input_tensor.shape[-1] == filters[-1]:
        x = identity_block(input_tensor, 3, filters, number, "a", **shared)
    else:
        x = conv_block(input_tensor, 3, filters, number, "a", strides, **shared)
    for index in range(1, count):
        x = identity_block(x, 3, filters, number, block_label(index, count), **shared)
    return x


def stem(
    input_tensor: Tensor,
    trainable: bool = True,
    *,
    variant: str = "keras-frcnn",
    norm: str = "fixed",
    filters: int = 64,
    prefix: str = "",
    like_keras: bool = False,
) -> Tensor:
    """Stage 1: a 7x7 conv, batch normalisation, ReLU and a max pool. Each side shrinks to a quarter.

    Args:
        input_tensor: normalised images, as (batch, height, width, channels). See `Preprocessing`.
        trainable: whether the stem's weights learn.
        variant: which library's ResNet to follow. It must be the one that the weights come from.
        norm: "fixed" for `FixedBatchNormalization`, or "batch" for Keras's `BatchNormalization`.
        filters: the width of the conv.
        prefix: a word to put before each layer's name, so that one model can hold several ResNets.
        like_keras: whether the layers have the names, order and random start that keras.applications gives them.
    """
    style = Style(variant, norm, trainable, prefix, like_keras)
    return stem_pool(stem_conv(input_tensor, style, filters, Facts()), style)


def stem_conv(x: Tensor, style: Style, filters: int, facts: Facts) -> Tensor:
    """The stem up to C1, which has stride 2. It begins with a card, which holds the variant and the other `facts`."""
    # Keras's own layer names tell Keras's own variants, so those need no card, which would shift every layer's index.
    if not (style.like_keras and style.variant in KERAS_VARIANTS):
        x = Card(replace(facts, writer=OUR_WRITER, variant=style.variant), name=style.name("card"))(x)

    padding = "same" if style.traits.stem_conv == "same" else "valid"
    if padding == "valid":
        x = style.pad(x, "conv1_pad", 3)
    if style.traits.preactivation:  # Its first block begins with a norm and a ReLU.
        return style.conv(x, "conv1_conv", filters, 7, strides=2, padding=padding)
    x = style.conv(x, "conv1", filters, 7, strides=2, padding=padding)
    x = style.normalize(x, "bn_conv1", input_spread=facts.pixels.spread if facts.pixels else 1)
    return style.relu(x, "conv1")


def stem_pool(x: Tensor, style: Style) -> Tensor:
    """The rest of the stem, from C1 to stride 4."""
    # After a ReLU nothing is negative, so zeros do for PyTorch's padding too. ResNet v2 was trained with zeros.
    if style.traits.stem_pool == "pad 1":
        x = style.pad(x, "pool1_pad", ((1, 1), (1, 1)))
    elif style.traits.stem_pool == "ceil":
        x = style.pad(x, "pool1_pad", ((0, 1), (0, 1)))
    padding = "same" if style.traits.stem_pool == "same" else "valid"
    return layers.MaxPooling2D(3, strides=2, padding=padding, name=style.name("pool1"))(x)
