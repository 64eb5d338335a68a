"""Where in a ResNet a layer sits, told from the name that each library gives it."""

import itertools
import re
import string
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from resnet_keras.network.variants import DEPTHS

MAX_BLOCKS = 64  # in one stage


class Position(NamedTuple):
    """Where a conv or a batch normalisation sits in a ResNet, whatever a library calls it."""

    stage: int  # the stem is 1
    block: int  # from 0
    unit: int  # which conv of the block: SHORTCUT, or 1 to 3 along the branch
    norm: bool  # True for the batch normalisation after that conv


SHORTCUT = 0
STEM_CONV, STEM_NORM = Position(1, 0, 1, False), Position(1, 0, 1, True)
# In ResNet v2, the norm that begins a block has the position of its shortcut's. The norm that ends the network has
# this one, which is free since no norm follows a block's last conv there.
FINAL_NORM = Position(5, 0, 3, True)
PREACTIVATION = "keras.applications v2"


class Naming(NamedTuple):
    """A library's names. In the templates, `s0` and `b0` count stages and blocks from 0, `s1` and `b1` from 1."""

    stem: tuple[str, str]
    conv: str
    norm: str
    conv_units: str  # what {unit} stands for, shortcut first
    norm_units: str = ""  # where they differ from the convs'


NAMINGS = {
    "caffe": Naming(
        ("conv1", "bn_conv1"), "res{stage}{label}_branch{unit}", "bn{stage}{label}_branch{unit}", "1 2a 2b 2c"
    ),
    "keras.applications": Naming(
        ("conv1_conv", "conv1_bn"), "conv{stage}_block{b1}_{unit}_conv", "conv{stage}_block{b1}_{unit}_bn", "0 1 2 3"
    ),
    PREACTIVATION: Naming(
        ("conv1_conv", "conv1_bn"),
        "conv{stage}_block{b1}_{unit}_conv",
        "conv{stage}_block{b1}_{unit}_bn",
        "0 1 2 3",
        "preact 1 2 3",
    ),
    "keras-hub": Naming(
        ("conv1_conv", "conv1_bn"), "stack{s0}_block{b0}_{unit}_conv", "stack{s0}_block{b0}_{unit}_bn", "0 1 2 3"
    ),
    "torch": Naming(
        ("conv1", "bn1"),
        "layer{s1}.{b0}.{unit}",
        "layer{s1}.{b0}.{unit}",
        "downsample.0 conv1 conv2 conv3",
        "downsample.1 bn1 bn2 bn3",
    ),
    "detectron2": Naming(
        ("stem.conv1", "stem.conv1.norm"),
        "res{stage}.{b0}.{unit}",
        "res{stage}.{b0}.{unit}.norm",
        "shortcut conv1 conv2 conv3",
    ),
    "transformers": Naming(
        ("embedder.embedder.convolution", "embedder.embedder.normalization"),
        "encoder.stages.{s0}.layers.{b0}.{unit}.convolution",
        "encoder.stages.{s0}.layers.{b0}.{unit}.normalization",
        "shortcut layer.0 layer.1 layer.2",
    ),
}

# A weighted layer that is named like a part of a block, but has no Position, belongs to another network.
INSIDE_A_BLOCK = re.compile(
    r"(res|bn|scale)[2-5][a-z]\d*_branch|conv[2-5]_block\d|stack\d_block\d|(layer|res)\d\.\d|encoder\.stages\.|conv1\.\d"
)


def block_label(index: int, count: int = 0) -> str:
    """Caffe's label for a block in a stage of `count`: a, b, c..., or a, b1, b2... where letters run out."""
    letters = string.ascii_lowercase
    return letters[index] if index == 0 or max(count, index + 1) <= len(letters) else f"b{index}"


def name_of(position: Position, naming: str = "caffe", count: int = 0) -> str:
    """A library's name for the layer at a position. Caffe's also depends on the `count` of blocks in the stage."""
    if (naming, position) == (PREACTIVATION, FINAL_NORM):
        return "post_bn"
    names = NAMINGS[naming]
    if position.norm:
        stem, template, units = names.stem[1], names.norm, names.norm_units or names.conv_units
    else:
        stem, template, units = names.stem[0], names.conv, names.conv_units
    if position.stage == 1:
        return stem
    return template.format(
        stage=position.stage,
        s0=position.stage - 2,
        s1=position.stage - 1,
        b0=position.block,
        b1=position.block + 1,
        label=block_label(position.block, count),
        unit=units.split()[position.unit],
    )


@cache
def _positions(naming: str) -> dict[str, Position]:
    """Every name that a library could give, with its position."""
    in_blocks = itertools.product(range(2, 6), range(MAX_BLOCKS), range(4), (False, True))
    positions = [STEM_CONV, STEM_NORM, *itertools.starmap(Position, in_blocks)]
    counts = (0, MAX_BLOCKS) if naming == "caffe" else (0,)
    return {name_of(position, naming, count): position for position in positions for count in counts}


def position_of(name: str, naming: str = "caffe") -> Position | None:
    """The position of the layer with this name, or None if it is not one of a ResNet's convs and norms."""
    return _positions(naming).get(name)


def keras_name(name: str) -> str:
    """What keras.applications calls a layer that our blocks name, such as `conv3_block1_out` for `res3a_relu`."""
    if position := position_of(name):
        return name_of(position, "keras.applications")
    base, _, role = name.rpartition("_")
    if position := position_of(base):  # This is a conv's padding, or its ReLU.
        return name_of(position, "keras.applications").removesuffix("conv") + role
    if shortcut := position_of(f"{name.removesuffix('_relu')}_branch1"):
        return f"conv{shortcut.stage}_block{shortcut.block + 1}_{'out' if role == 'relu' else 'add'}"
    return "pool1_pool" if name == "pool1" else name


def is_in_any_resnet(name: str) -> bool:
    """Whether some library gives this name to one of a ResNet's convs and norms."""
    return any(position_of(name, naming) for naming in NAMINGS)


def naming_of(names: Iterable[str]) -> str:
    """The naming that accounts for most of these layers."""
    names = set(names)
    if names & _positions("keras.applications").keys() == {"conv1_conv"} and "conv1_relu" not in names:
        names.add("post_bn")  # A stem without a norm or a ReLU is that of ResNet v2.
    return max(NAMINGS, key=lambda naming: len(names & _positions(naming).keys()))


def block_counts(positions: Iterable[Position]) -> dict[int, int]:
    """How many blocks each stage has. The stem counts as one."""
    return {position.stage: position.block + 1 for position in sorted(positions)}


def nearest_depth(positions: Collection[Position]) -> int:
    """The deepest standard network of this kind of block that these contain, or else the shallowest."""
    counts = {stage: count for stage, count in block_counts(positions).items() if stage > 1}
    is_bottleneck = any(position.unit == 3 for position in positions) or not counts
    of_this_kind = [depth for depth, layout in DEPTHS.items() if layout.bottleneck == is_bottleneck]
    contained = [depth for depth in of_this_kind if all(DEPTHS[depth].blocks[s - 2] <= counts[s] for s in counts)]
    if not counts or not contained:
        return of_this_kind[0]
    return max(contained, key=lambda depth: sum(DEPTHS[depth].blocks[stage - 2] for stage in counts))


def depth_of(positions: Iterable[Position]) -> int | None:
    """The standard depth whose stages these are. Stages may be left out."""
    in_blocks = [position for position in positions if position.stage > 1]
    counts = block_counts(in_blocks)
    is_bottleneck = any(position.unit == 3 for position in in_blocks)
    for depth, layout in DEPTHS.items():
        if layout.bottleneck == is_bottleneck and all(layout.blocks[stage - 2] == counts[stage] for stage in counts):
            return depth
    return None
