"""Names for the layers of a `.weights.h5` that stores none, worked out from their order and shapes."""

from resnet_keras.network.layer_names import STEM_CONV, Position, name_of
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import Contents, StoredTensor


def name_by_position(unnamed: Contents, contents: Contents) -> None:
    """Move the layers of `unnamed`, which are keyed by group path, into `contents`."""
    layers = dict(unnamed.layers)
    stem = next((path for path, tensors in layers.items() if tensors[0].shape[:2] == (7, 7)), None)
    if stem is None:
        return
    folder = stem.rpartition("/")[0]
    convs, norms = (
        [path for path in layers if path.rpartition("/")[0] == folder and kind in path.rpartition("/")[2]]
        for kind in ("conv2d", "batch_normalization")
    )
    positions, shortcut_is_last = _positions([layers[path][0] for path in convs])
    if len(norms) < len(positions):
        raise WeightsError("it has fewer batch normalisations than convs, like ResNet v2, which we cannot run")

    # Of the usual writers, only these two list the shortcut before a block's last conv.
    naming = "caffe" if shortcut_is_last else "keras.applications" if len(layers[stem]) == 2 else "keras-hub"
    contents.is_unnamed = True
    for position, conv, norm in zip(positions, convs, norms, strict=False):
        contents.add(name_of(position, naming), layers.pop(conv))
        contents.add(name_of(position._replace(norm=True), naming), layers.pop(norm))
    for path, tensors in layers.items():
        is_own_top = path == f"{folder}/dense" and len(layers) == 1 and tensors[0].shape[-1] == 1000
        contents.add("predictions" if is_own_top else path.rpartition("/")[2], tensors)
    contents.names |= {path.rpartition("/")[2] for path in unnamed.names}


def _positions(kernels: list[StoredTensor]) -> tuple[list[Position], bool]:
    shapes = [kernel.shape for kernel in kernels]
    units = [1, 2, 3] if shapes[1][0] == 1 else [1, 2]
    blocks: list[list[tuple[int, ...]]] = []
    start, channels = 1, shapes[0][3]
    while start + len(units) <= len(shapes) and shapes[start][2] == channels:
        width = shapes[start][3] * (4 if len(units) == 3 else 1)
        size = len(units) + (width != channels)
        if width < channels or start + size > len(shapes):
            break  # the user's own convs follow
        blocks.append(shapes[start : start + size])
        start, channels = start + size, width

    # In stage 2 the shortcut and the last conv have one shape. Later stages show which comes first.
    projecting = [block for block in blocks if len(block) > len(units)]
    if len(projecting) < 2:
        raise WeightsError("it stores no layer names, and its convs are not in the order of a ResNet")
    last = projecting[-1]
    shortcut = last.index((1, 1, last[0][2], max(shape[3] for shape in last)))

    positions, stage, index = [STEM_CONV], 2, 0
    for number, block in enumerate(blocks):
        projects = len(block) > len(units)
        if number:
            stage, index = (stage + 1, 0) if projects else (stage, index + 1)
        order = [*units[:shortcut], 0, *units[shortcut:]] if projects else units
        positions += [Position(stage, index, unit, False) for unit in order]
    return positions, shortcut == 3
