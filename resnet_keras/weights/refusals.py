"""Refusing a file whose layers are not one whole ResNet, before anything else is concluded from it."""

import re

from resnet_keras.network.layer_names import (
    FINAL_NORM,
    INSIDE_A_BLOCK,
    PREACTIVATION,
    SHORTCUT,
    STEM_CONV,
    STEM_NORM,
    Position,
    block_counts,
    name_of,
    position_of,
)
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents

# Patterns in the name of a weighted layer that give away a relative of ResNet, and the library that runs it.
RELATIVES = {
    r"^stage\d_unit\d+_|^bn_data$": ("qubvel's pre-activation ResNet", "classification_models"),
    r"^conv1/7x7_s2|^conv\d_\d+_1x1_reduce": ("VGGFace's ResNet", "keras_vggface"),
    r"preact|pre_activation|^post_bn|^stem\.conv$": ("another ResNet v2 than keras.applications'", "its own library"),
    r"^(conv1|stem)\.\d|^conv[23]_conv$|downsample\.2$": ("ResNet-D (a deep stem)", "timm or keras-hub"),
    r"\.se\.|se_module": ("SE-ResNet", "timm"),
    r"^scale(_conv1|[2-5][a-z])": ("a Caffe port with separate Scale layers", "the script that defines them"),
    r"^conv\d_block\d+_\d_conv$(?<!_[0-3]_conv)|^pool\d_conv$": ("DenseNet", "keras.applications"),
    r"^block1_conv1$": ("VGG or Xception", "keras.applications"),
}


def refuse_other_networks(backbone: dict[Position, str], others: list[str], naming: str) -> None:
    """Raise a WeightsError for a relative of ResNet, for no ResNet, and for more than one.

    Args:
        backbone: the name of the file's layer at each position.
        others: the names of its other weighted layers.
        naming: the library whose names those are.
    """
    for pattern, (network, library) in RELATIVES.items():
        for name in others:
            if re.search(pattern, name):
                raise WeightsError(f"it holds {network} (see its layer {name}), which we cannot run: use {library}")
    if not any(position.stage > 1 for position in backbone):
        found = ", ".join([*backbone.values(), *others][:4]) or "none"
        raise WeightsError(f"it holds no ResNet that we know (weighted layers: {found})")
    # `Contents.add` marks a name that occurs twice with an apostrophe.
    if any(position_of(name.rstrip("'"), naming) for name in others):
        raise WeightsError("it holds more than one ResNet: save each on its own")
    for name in others:
        if INSIDE_A_BLOCK.match(name):
            raise WeightsError(f"its blocks have a layer that ResNet has not: {name}")


def refuse_gaps(backbone: dict[Position, str], contents: Contents, naming: str) -> None:
    """Raise a WeightsError if a layer of some block is missing, or does not have a ResNet's kind of shape."""
    is_bottleneck = any(position.unit == 3 for position in backbone)
    for position in _needed(block_counts(backbone), is_bottleneck, naming == PREACTIVATION):
        if position not in backbone:
            raise WeightsError(f"the weights of {name_of(position, naming)} are missing")

    shapes = {position: contents.layers[name][0].shape for position, name in backbone.items()}
    for position, shape in shapes.items():
        if len(shape) != (1 if position.norm else 4):
            raise WeightsError(f"{backbone[position]} has a missing tensor or a wrong shape: it starts with {shape}")
    # A bottleneck's 3x3 conv has as many inputs as filters, unless it is split into groups.
    middle_kernels = [shape for position, shape in shapes.items() if position.unit == 2 and not position.norm]
    if is_bottleneck and all(inputs != filters for _, _, inputs, filters in middle_kernels):
        raise WeightsError("it holds ResNeXt (grouped 3x3 convs), which we cannot run: use timm or torchvision")


def _needed(counts: dict[int, int], is_bottleneck: bool, is_preactivation: bool) -> list[Position]:
    """The layers that every ResNet with these blocks has. Only some blocks have a conv on their shortcut."""
    convs = (1, 2, 3) if is_bottleneck else (1, 2)
    norms = (SHORTCUT, 1, 2) if is_preactivation else convs
    needed = [STEM_CONV] if 1 in counts else []
    if is_preactivation:
        needed += [FINAL_NORM] if 5 in counts else []
    elif 1 in counts:
        needed.append(STEM_NORM)
    for stage in counts.keys() - {1}:
        for block in range(counts[stage]):
            needed += [Position(stage, block, unit, False) for unit in convs]
            needed += [Position(stage, block, unit, True) for unit in norms]
    return sorted(needed)
