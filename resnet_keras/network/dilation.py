"""Trading the strides of the last stages for dilation, which keeps their feature maps large.

The output stride is the number of pixels from one cell of the last feature map to the next. It is 32 in a plain
ResNet. Where a stride of 2 is left out, every later 3x3 conv doubles its dilation, and so sees the pixels that it was
trained on.
"""

from typing import NamedTuple

from resnet_keras.network.layer_names import SHORTCUT, Position, block_counts
from resnet_keras.network.variants import OUTPUT_STRIDES


class Spacing(NamedTuple):
    """How a conv steps over its input, and how far apart its taps are."""

    stride: int
    dilation: int


def stage_dilation(stage: int, output_stride: int) -> int:
    """The dilation of a stage's 3x3 convs. It is 1 where the stage keeps its stride."""
    return max(2**stage // output_stride, 1)


def output_stride_of(convs: dict[Position, Spacing], roi_step: int = 1) -> int | None:
    """The output stride that a network's convs show, or None if their spacing fits none.

    Args:
        convs: the spacing of each conv.
        roi_step: 2 where an RoI pooling layer has taken over the stride of stage 5.
    """
    in_blocks = {position: spacing for position, spacing in convs.items() if position.stage > 1}
    is_bottleneck = any(position.unit == 3 for position in in_blocks)
    units_3x3 = (2,) if is_bottleneck else (1, 2)
    has_strided_second_conv = any(position.unit == 2 and conv.stride > 1 for position, conv in in_blocks.items())
    strided_unit = 2 if has_strided_second_conv else 1

    def fits(position: Position, conv: Spacing, output_stride: int) -> bool:
        stage, is_first_block = position.stage, position.block == 0
        dilation = stage_dilation(stage, output_stride)
        stage_has_stride = stage > 2 and dilation == 1 and not (stage == 5 and roi_step == 2)
        carries_stride = stage_has_stride and is_first_block and position.unit in (SHORTCUT, strided_unit)
        if is_first_block and position.unit <= strided_unit:
            dilation = stage_dilation(stage - 1, output_stride)  # It still reads the cells of the stage before.
        return conv.stride == (2 if carries_stride else 1) and (
            conv.dilation == dilation or position.unit not in units_3x3
        )

    for output_stride in OUTPUT_STRIDES:
        if all(fits(position, conv, output_stride) for position, conv in in_blocks.items()):
            return output_stride
    return None


def has_preactivation_spacing(convs: dict[Position, Spacing]) -> bool:
    """Whether the convs are spaced as in ResNet v2: undilated, with a stride in the last block of stages 2 to 4."""
    counts = block_counts(convs)

    def stride_at(position: Position) -> int:
        halves = position.stage < 5 and position.block == counts[position.stage] - 1
        return 2 if position.stage == 1 or (halves and position.unit in (SHORTCUT, 2)) else 1

    return all(conv == Spacing(stride_at(position), 1) for position, conv in convs.items())
