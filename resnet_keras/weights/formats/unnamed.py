"""Names for the layers of a `.weights.h5` that stores none, worked out from their order and shapes."""

from typing import NamedTuple

from resnet_keras.network.layer_names import FINAL_NORM, PREACTIVATION, SHORTCUT, STEM_CONV, Position, name_of
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents, StoredTensor


class _Kernel(NamedTuple):
    rows: int
    columns: int
    inputs: int
    filters: int


class _Block(NamedTuple):
    kernels: list[_Kernel]  # in the order of the file
    has_shortcut_conv: bool


def name_by_position(unnamed: Contents, contents: Contents) -> None:
    """Move the layers of `unnamed`, which are keyed by group path, into `contents`."""
    layers = dict(unnamed.layers)
    stem = next((path for path, tensors in layers.items() if tensors[0].shape[:2] == (7, 7)), None)
    if stem is not None:
        _move_resnet(layers, stem, contents)
    for path, tensors in layers.items():
        is_beside_stem = stem is None or path == f"{stem.rpartition('/')[0]}/dense"
        is_imagenet_top = is_beside_stem and len(layers) == 1 and tensors[0].shape[-1] == 1000
        contents.add("predictions" if is_imagenet_top else path.rpartition("/")[2], tensors)


def _move_resnet(layers: dict[str, list[StoredTensor]], stem: str, contents: Contents) -> None:
    folder = stem.rpartition("/")[0]
    convs, norms = (
        [path for path in layers if path.rpartition("/")[0] == folder and kind in path.rpartition("/")[2]]
        for kind in ("conv2d", "batch_normalization")
    )
    blocks = _group_into_blocks([_Kernel(*layers[path][0].shape) for path in convs])
    shortcut_index = _index_of_shortcut(blocks)
    conv_positions = _positions(blocks, shortcut_index)
    norm_positions = [position._replace(norm=True) for position in conv_positions]

    # keras.applications (with biases) and keras-hub (without) list the shortcut before a bottleneck's last conv.
    stem_has_bias, next_has_bias = (len(layers[path]) == 2 for path in convs[:2])
    if shortcut_index == 3:
        naming = "caffe"
    elif stem_has_bias and not next_has_bias:
        naming = PREACTIVATION
        firsts = [position for position in norm_positions[1:] if position.unit == 1]
        norm_positions = [first._replace(unit=unit) for first in firsts for unit in (SHORTCUT, 1, 2)] + [FINAL_NORM]
    else:
        naming = "keras.applications" if stem_has_bias else "keras-hub"
    if len(norms) < len(norm_positions):
        raise WeightsError("it has fewer batch normalisations than convs, like a ResNet v2 that we cannot run")

    contents.is_unnamed = True
    for position, path in (*zip(conv_positions, convs, strict=False), *zip(norm_positions, norms, strict=False)):
        contents.add(name_of(position, naming), layers.pop(path))


def _group_into_blocks(kernels: list[_Kernel]) -> list[_Block]:
    """Cut the convs after the stem into blocks. Where they stop fitting a block, the user's own convs begin."""
    stem, *remaining = kernels
    is_bottleneck = remaining[0].rows == 1
    branch_length, widening = (3, 4) if is_bottleneck else (2, 1)
    blocks, channels = [], stem.filters
    while remaining and remaining[0].inputs == channels:
        output_channels = remaining[0].filters * widening
        has_shortcut_conv = output_channels != channels
        count = branch_length + 1 if has_shortcut_conv else branch_length
        if output_channels < channels or count > len(remaining):
            break
        blocks.append(_Block(remaining[:count], has_shortcut_conv))
        remaining, channels = remaining[count:], output_channels
    return blocks


def _index_of_shortcut(blocks: list[_Block]) -> int:
    """Where among a block's convs this file lists the shortcut.

    In stage 2 the shortcut and the last conv have the same shape, so it takes a later stage to tell.
    """
    with_shortcut = [block.kernels for block in blocks if block.has_shortcut_conv]
    if len(with_shortcut) < 2:
        raise WeightsError("it stores no layer names, and its convs are not in the order of a ResNet")
    kernels = with_shortcut[-1]
    shortcut = _Kernel(1, 1, inputs=kernels[0].inputs, filters=max(kernel.filters for kernel in kernels))
    return kernels.index(shortcut)


def _positions(blocks: list[_Block], shortcut_index: int) -> list[Position]:
    """The position of each conv, in the order of the file. A later block with a shortcut conv opens a new stage."""
    positions, stage, index = [STEM_CONV], 2, 0
    for block in blocks:
        if block.has_shortcut_conv and block is not blocks[0]:
            stage, index = stage + 1, 0
        if block.has_shortcut_conv:
            units = list(range(1, len(block.kernels)))
            units.insert(shortcut_index, SHORTCUT)
        else:
            units = list(range(1, len(block.kernels) + 1))
        positions += [Position(stage, index, unit, norm=False) for unit in units]
        index += 1
    return positions
