"""ResNet v2, from He et al., "Identity Mappings in Deep Residual Networks", as keras.applications has it.

Each norm and ReLU comes before its conv, so nothing stands between one block's add and the next. A stage halves the
resolution in its last block, not in its first. The layers have the names that keras.applications gives them.
"""

from keras import layers

from resnet_keras.network.base import Tensor
from resnet_keras.network.style import BRANCH_GAIN, BeforeAdd, Style
from resnet_keras.network.variants import Depth


def preactivation_block(
    input_tensor: Tensor, filters: tuple[int, ...], name: str, style: Style, strides: int, before_add: BeforeAdd | None
) -> Tensor:
    """One bottleneck. Only the convs that no norm follows have a bias."""
    activated = style.relu(style.normalize(input_tensor, f"{name}_preact_bn"), f"{name}_preact")

    x = style.conv(activated, f"{name}_1_conv", filters[0], 1, 1, "valid", use_bias=False)
    x = style.relu(style.normalize(x, f"{name}_1_bn"), f"{name}_1")
    pads_apart = strides > 1 or style.like_keras
    if pads_apart:
        x = style.pad(x, f"{name}_2_pad", 1)
    x = style.conv(x, f"{name}_2_conv", filters[1], 3, strides, "valid" if pads_apart else "same", use_bias=False)
    x = style.relu(style.normalize(x, f"{name}_2_bn"), f"{name}_2")
    x = style.conv(x, f"{name}_3_conv", filters[2], 1, 1, "valid", gain=BRANCH_GAIN)

    if input_tensor.shape[-1] != filters[2]:
        shortcut = style.conv(activated, f"{name}_0_conv", filters[2], 1, strides, "valid")
    elif strides > 1:
        pool_name = None if style.like_keras else style.name(f"{name}_0_pool")
        shortcut = layers.MaxPooling2D(1, strides, name=pool_name)(input_tensor)
    else:
        shortcut = input_tensor
    return style.add(x, shortcut, f"{name}_out", before_add)


def preactivation_stage(x: Tensor, number: int, layout: Depth, style: Style, before_add: BeforeAdd | None) -> Tensor:
    """All the blocks of one stage. Stage 5 keeps the resolution, and ends in a norm and a ReLU."""
    if not layout.bottleneck:
        raise ValueError("ResNet v2 has the depths 50, 101 and 152")
    count = layout.blocks[number - 2]
    for block in range(1, count + 1):
        strides = 2 if block == count and number < 5 else 1
        x = preactivation_block(x, layout.filters(number), f"conv{number}_block{block}", style, strides, before_add)
    return style.relu(style.normalize(x, "post_bn"), "post") if number == 5 else x
