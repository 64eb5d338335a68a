"""The networks that go by the name ResNet: their variants and their depths."""

import math
from dataclasses import dataclass, fields
from typing import Any

from resnet_keras.utils.errors import one_of

OUTPUT_STRIDES = (32, 16, 8)


@dataclass(frozen=True)
class Traits:
    """What tells apart networks with equal weight shapes. None stands for "not known"."""

    stride_on: str | None = None  # "1x1" or "3x3": the conv of a bottleneck that carries the stride
    conv_bias: bool | None = None
    epsilon: float | None = None
    stem_pool: str | None = None  # "valid", "same", "pad 1" or "ceil"
    stem_conv: str | None = None  # "pad 3" or "same"
    preactivation: bool | None = None  # whether norm and ReLU come before each conv, as in ResNet v2

    def differences(self, other: "Traits") -> dict[str, tuple[Any, Any]]:
        """The traits that both sides know and disagree on."""
        pairs = {field.name: (getattr(self, field.name), getattr(other, field.name)) for field in fields(self)}
        return {name: (a, b) for name, (a, b) in pairs.items() if None not in (a, b) and a != b}

    def variants(self) -> list[str]:
        """The names of the variants that have these traits."""
        fitting = [name for name, traits in VARIANTS.items() if not self.differences(traits)]
        # In a block of two convs the stride has only one place, so variants that differ in just that are one graph.
        is_one_graph = self.stride_on is None and None not in (self.conv_bias, self.epsilon, self.stem_pool)
        return fitting[:1] if is_one_graph else fitting

    def feature_length(self, length: int, stride: int) -> int:
        """The cells along a side of `length` pixels, in a feature map of the given stride (2 or more)."""
        after_conv = math.ceil(length / 2)
        if stride == 2:
            return after_conv
        # The 3x3 pool has stride 2, so its padding decides how many windows fit.
        padding = {"valid": 0, "ceil": 1}.get(str(self.stem_pool), 2)
        after_pool = (after_conv + padding - 3) // 2 + 1
        return math.ceil(after_pool / (stride // 4))


VARIANTS = {
    # The columns are stride_on, conv_bias, epsilon, stem_pool, stem_conv and preactivation.
    "torchvision": Traits("3x3", False, 1e-5, "pad 1", "pad 3", False),
    "pytorch-frcnn": Traits("1x1", False, 1e-5, "ceil", "pad 3", False),
    "detectron2": Traits("1x1", False, 1e-5, "pad 1", "pad 3", False),
    "keras-applications": Traits("1x1", True, 1.001e-5, "pad 1", "pad 3", False),
    "keras-2.2": Traits("1x1", True, 1e-3, "pad 1", "pad 3", False),
    "keras-frcnn": Traits("1x1", True, 1e-3, "valid", "pad 3", False),
    "mask-rcnn": Traits("1x1", True, 1e-3, "same", "pad 3", False),
    "keras-resnet": Traits("1x1", False, 1e-5, "same", "same", False),
    "keras-resnet-0.1": Traits("1x1", False, 1e-5, "same", "pad 3", False),
    "keras-v2": Traits("3x3", True, 1.001e-5, "pad 1", "pad 3", True),
}
KERAS_VARIANTS = ("keras-applications", "keras-v2")


def traits_of(variant: str) -> Traits:
    """The traits of a variant, or a ValueError that lists the variants."""
    return VARIANTS[one_of("variant", variant, VARIANTS)]


@dataclass(frozen=True)
class Depth:
    """One column of Table 1 in the ResNet paper."""

    blocks: tuple[int, int, int, int]  # in stages 2 to 5
    bottleneck: bool
    width: int = 64  # of the stem, and of the narrow convs in stage 2
    width_factor: int = 1  # A Wide ResNet has this many times the channels inside each bottleneck.

    @property
    def width_factors(self) -> tuple[int, ...]:
        """Those that this depth can be built with."""
        return (1, 2, 3, 4) if self.bottleneck else (1,)

    def filters(self, stage: int) -> tuple[int, ...]:
        """The widths of the convs in each block of a stage."""
        width = self.width * 2 ** (stage - 2)
        inner = width * self.width_factor
        return (inner, inner, 4 * width) if self.bottleneck else (width, width)


DEPTHS = {
    18: Depth((2, 2, 2, 2), bottleneck=False),
    34: Depth((3, 4, 6, 3), bottleneck=False),
    50: Depth((3, 4, 6, 3), bottleneck=True),
    101: Depth((3, 4, 23, 3), bottleneck=True),
    152: Depth((3, 8, 36, 3), bottleneck=True),
}
