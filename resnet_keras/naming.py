"""Where in a ResNet a layer sits, told from the name that each library gives it."""

import itertools
import re
import string
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

MAX_BLOCKS = 64  # in one stage


class Place(NamedTuple):
    stage: int  # the stem is 1
    block: int  # from 0
    unit: int  # 0 is the shortcut; 1 to 3 are the main path
    norm: bool  # the unit's batch normalisation, or else its conv


STEM_CONV, STEM_NORM = Place(1, 0, 1, False), Place(1, 0, 1, True)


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
    "transformers": Naming(
        ("embedder.embedder.convolution", "embedder.embedder.normalization"),
        "encoder.stages.{s0}.layers.{b0}.{unit}.convolution",
        "encoder.stages.{s0}.layers.{b0}.{unit}.normalization",
        "shortcut layer.0 layer.1 layer.2",
    ),
}

# A weighted layer that is named like a part of a block, but has no Place, belongs to another network.
INSIDE_A_BLOCK = re.compile(
    r"(res|bn|scale)[2-5][a-z]\d*_branch|conv[2-5]_block\d|stack\d_block\d|layer\d\.\d|encoder\.stages\.|conv1\.\d"
)


def block_label(index: int, count: int = 0) -> str:
    """Caffe's label for a block in a stage of `count`: a, b, c..., or a, b1, b2... where letters run out."""
    letters = string.ascii_lowercase
    return letters[index] if index == 0 or max(count, index + 1) <= len(letters) else f"b{index}"


def name_of(place: Place, naming: str = "caffe", count: int = 0) -> str:
    names = NAMINGS[naming]
    if place.stage == 1:
        return names.stem[place.norm]
    units = (place.norm and names.norm_units) or names.conv_units
    return (names.norm if place.norm else names.conv).format(
        stage=place.stage,
        s0=place.stage - 2,
        s1=place.stage - 1,
        b0=place.block,
        b1=place.block + 1,
        label=block_label(place.block, count),
        unit=units.split()[place.unit],
    )


@cache
def _places(naming: str) -> dict[str, Place]:
    in_blocks = itertools.product(range(2, 6), range(MAX_BLOCKS), range(4), (False, True))
    places = [STEM_CONV, STEM_NORM, *itertools.starmap(Place, in_blocks)]
    counts = (0, MAX_BLOCKS) if naming == "caffe" else (0,)
    return {name_of(place, naming, count): place for place in places for count in counts}


def place_of(name: str, naming: str = "caffe") -> Place | None:
    return _places(naming).get(name)


def naming_of(names: Iterable[str]) -> str:
    """The naming that accounts for most of these layers."""
    names = set(names)
    return max(NAMINGS, key=lambda naming: len(names & _places(naming).keys()))


def block_counts(places: Iterable[Place]) -> dict[int, int]:
    """How many blocks each stage has. The stem counts as one."""
    return {place.stage: place.block + 1 for place in sorted(places)}
