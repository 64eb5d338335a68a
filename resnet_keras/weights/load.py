"""Filling a model from a weight file: check, match, read, and only then assign."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.node import Node
from resnet_keras.network.facts import Facts, Status
from resnet_keras.network.layer_names import STEM_CONV, Position, block_counts, name_of, nearest_depth
from resnet_keras.network.variants import VARIANTS
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.keras_internals import set_value
from resnet_keras.utils.pixels import Pixels, StatedPixels, stated_pixels
from resnet_keras.weights.checks import check_graph, check_sampling
from resnet_keras.weights.feeding import pixels_for
from resnet_keras.weights.findings import findings_of
from resnet_keras.weights.heads import pair_heads
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras.weights.presets import PRESETS
from resnet_keras.weights.report import LoadReport, joined

Assignments = Iterator[tuple[keras.Variable, np.ndarray]]
_Filling = Callable[[], LoadReport]


def load_weights(
    model: keras.Model,
    source: PathLike,
    *,
    force: bool = False,
    new_head: bool = False,
    pixels: StatedPixels | None = None,
    part: str | None = None,
    prefix: str | None = None,
) -> LoadReport:
    """Fill any model that holds ResNet layers, wholly or not at all.

    Args:
        model: built by `resnet`, composed by hand, or with a ResNet nested in it.
        source: "imagenet", a preset, the path of a weight file, or "hf://owner/name".
        force: load weights of another variant, depth or RoI sampling, as far as their shapes fit.
        new_head: keep the model's own output layers, and any other head layer that the file's does not fit.
        pixels: what the stem was trained on, where the file does not record it. The choices are those of `resnet`.
        part: which network of several in one file, by its prefix or key.
        prefix: which of the model's ResNets to fill, where it has several. None: all of them, from a preset or from
            the file that they were saved to together.

    Raises:
        WeightsError: the file is damaged or is not this network. The model is as it was.

    Example:
        >>> model = rk.ResNet18(weights=None, classes=3)
        >>> report = rk.load_weights(model, "imagenet", new_head=True)
        >>> report.left, report.unused
        (['fc3'], ['fc'])
    """
    stated = stated_pixels(pixels)

    def prepare(graph: ModelGraph, part: str | None, with_rest: bool = False) -> _Filling:
        try:
            graph.require_one_resnet()
        except ValueError as error:
            raise WeightsError(str(error)) from None
        with open_weights(resolve(source, _variant_of(graph), nearest_depth(graph.positions)), part, with_rest) as file:
            return _prepare(graph, file, force=force, new_head=new_head, pixels=stated)

    graph = ModelGraph(model, prefix)
    if prefix is not None or len(graph.prefixes) < 2:
        return prepare(graph, part)()

    if part is not None:
        raise ValueError(f"say which of the model's ResNets gets that part, with a prefix of {graph.prefixes}")
    is_preset, fillings = source == "imagenet" or source in PRESETS, {}
    for one in graph.prefixes:
        takes_rest = one == graph.prefixes[0]  # The layers that they share are filled together with the first.
        fillings[one] = prepare(ModelGraph(model, one, takes_rest), None if is_preset else one, takes_rest)
    return joined({one: finish() for one, finish in fillings.items()})


def _variant_of(graph: ModelGraph) -> str:
    """Depths 18 and 34 have one graph in several variants. The card then tells which was meant."""
    traits, meant = graph.traits(), graph.card.facts.variant if graph.card else None
    if meant and not VARIANTS[meant].differences(traits):
        return meant
    return next(iter(traits.variants()), "unknown")


def fill(graph: ModelGraph, file: WeightFile, **options: Any) -> LoadReport:
    """`load_weights`, for a file that is open already. The options are those of `_prepare`."""
    return _prepare(graph, file, **options)()


def _prepare(
    graph: ModelGraph,
    file: WeightFile,
    *,
    force: bool = False,
    new_head: bool = False,
    stated_sampling: bool = False,
    pixels: Pixels | None = None,
    sources: dict[str, str] | None = None,
) -> _Filling:
    """Check and read everything, so that a damaged tensor leaves the model as it was. The result then assigns it.

    With `stated_sampling`, the model's RoI sampling is trusted. `sources` names the file's layer for each head layer
    that is to be filled, so that none has to be matched.
    """
    if not force:
        check_graph(graph, file)
        if not (new_head or stated_sampling):
            check_sampling(graph, file)
    positions = _shared_positions(graph, file)
    if sources is None:
        heads = pair_heads(graph, file, new_head)
    else:
        heads = {node: sources[node.name] for node in graph.head_nodes() if node.name in sources}
    fed = pixels_for(file, _variant_of(graph), pixels)
    if fed is None and file.facts.given and graph.preprocessing and graph.preprocessing.given == file.facts.given:
        fed = file.facts.pixels  # Both convert the same input, whatever their user really feeds them.

    pairs = {graph.positions[position]: file.backbone[position] for position in positions} | heads
    used = set(pairs.values())
    report = LoadReport(
        file.source,
        loaded=[graph.name_in_model(node) for node in pairs],
        left=[graph.name_in_model(node) for node, layer in graph.layers.items() if node not in pairs and layer.weights],
        unused=[name for name in file.contents.layers if name not in used],
    )
    _note_findings(report, graph, file, has_top=bool(heads), states_pixels=pixels is not None)
    assignments = list(_assignments(graph, file, positions, heads, report))

    def finish() -> LoadReport:
        for variable, value in assignments:
            set_value(variable, value)
        _adopt_facts(graph, file, heads, fed, report)
        return report

    return finish


def _note_findings(report: LoadReport, graph: ModelGraph, file: WeightFile, has_top: bool, states_pixels: bool) -> None:
    """Say which facts the file vouches for. The rest are as its writer usually has them, or as the model has them."""
    findings = findings_of(file, _variant_of(graph))
    left_out = ([] if has_top else ["pooling", "classifier_activation"]) + (["pixels"] if states_pixels else [])
    for name, found in findings.items():
        if name not in left_out and found.status == Status.RECORDED:
            report.recorded[name] = found.value
        elif name not in left_out:
            report.assumed[name] = found.value if name == "pixels" and file.pixels else "as the model has it"


def _shared_positions(graph: ModelGraph, file: WeightFile) -> list[Position]:
    """The positions that both have. Within the blocks that both have, they must hold the same layers."""
    model_counts, file_counts = block_counts(graph.positions), block_counts(file.backbone)
    for position in sorted(graph.positions.keys() ^ file.backbone.keys()):
        shared_blocks = min(model_counts.get(position.stage, 0), file_counts.get(position.stage, 0))
        if position.block >= shared_blocks:
            continue
        if position in graph.positions:
            raise WeightsError(f"the weights of {name_of(position, file.naming)} are missing")
        raise WeightsError(f"the model has no layer for its {file.backbone[position]}")
    return sorted(graph.positions.keys() & file.backbone.keys())


def _assignments(
    graph: ModelGraph, file: WeightFile, positions: list[Position], heads: dict[Node, str], report: LoadReport
) -> Assignments:
    as_they_are = dict(heads)
    for position in positions:
        if graph.is_preactivation:  # Its norms do not belong to the conv before them.
            as_they_are[graph.positions[position]] = file.backbone[position]
        elif not position.norm:
            yield from _conv_and_norm(graph, file, position, report)
    for node, name in as_they_are.items():
        weights = graph.layers[node].weights
        yield from zip(weights, _read(file, name, [weight.shape for weight in weights]), strict=True)


def _conv_and_norm(graph: ModelGraph, file: WeightFile, position: Position, report: LoadReport) -> Assignments:
    """A conv is read together with its norm, which takes over the bias where the model's conv has none."""
    norm_position = position._replace(norm=True)
    conv, norm = graph.positions[position], graph.positions[norm_position]
    conv_weights, norm_weights = graph.layers[conv].weights, graph.layers[norm].weights
    if not conv_weights or len(norm_weights) != 4:
        raise WeightsError(f"the model's {conv.name} is not built, or {norm.name} lacks gamma or beta")

    rows, columns, channels, filters = conv_weights[0].shape
    adapts_rgb_stem = position == STEM_CONV and channels != 3 and file.shape(position)[2] == 3
    kernel_shape = (rows, columns, 3 if adapts_rgb_stem else channels, filters)
    if file.has_bias:
        kernel, bias = _read(file, file.backbone[position], [kernel_shape, (filters,)])
    else:
        (kernel,), bias = _read(file, file.backbone[position], [kernel_shape]), np.zeros(filters, np.float32)
    gamma, beta, mean, variance = _read(file, file.backbone[norm_position], [(filters,)] * 4)
    if (variance < 0).any():
        raise WeightsError(f"{file.backbone[norm_position]} holds a negative variance")

    adaptations = []
    if adapts_rgb_stem:
        kernel = np.einsum("hwco,cn->hwno", kernel, _spread_of_colours(channels))
        adaptations.append(f"from 3 input channels to {channels}")
    model_has_bias = len(conv_weights) == 2
    if file.has_bias and not model_has_bias:
        mean = mean - bias
        adaptations.append(f"bias moved into {norm.name}")
    elif model_has_bias and not file.has_bias:
        adaptations.append("bias set to zero")
    if adaptations:
        report.adapted[conv.name] = ", and ".join(adaptations)
    yield from zip(conv_weights, [kernel, bias] if model_has_bias else [kernel], strict=True)
    yield from zip(norm_weights, [gamma, beta, mean, variance], strict=True)


def _spread_of_colours(channels: int) -> np.ndarray:
    """The share of each colour's kernel that each input channel gets, as (3, channels).

    Channel i stands for colour i % 3, and channels of one colour share its kernel equally. With fewer than three
    channels, a colour that has none is spread over all of them.
    """
    stands_for = np.arange(channels) % 3 == np.arange(3)[:, None]
    has_a_channel = stands_for.any(axis=1, keepdims=True)
    shares = np.where(has_a_channel, stands_for, True).astype(np.float32)
    return shares / shares.sum(axis=1, keepdims=True)


def _read(file: WeightFile, name: str, shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    tensors = file.contents.layers[name]
    if len(tensors) != len(shapes):
        raise WeightsError(f"{name} has {len(tensors)} tensors, not {len(shapes)}: one is missing or extra")
    for tensor, shape in zip(tensors, shapes, strict=True):
        if tensor.shape != tuple(shape):
            raise WeightsError(f"{name} has a tensor of shape {tensor.shape}, where the model needs {tuple(shape)}")
    return file.contents.arrays(name)


def _adopt_facts(
    graph: ModelGraph, file: WeightFile, heads: dict[Node, str], pixels: Pixels | None, report: LoadReport
) -> None:
    """Preprocessing and labels belong to the weights, so they come along."""
    top, preprocessing = file.top, graph.preprocessing
    if preprocessing and pixels and str(pixels) != str(preprocessing.pixels):
        report.adapted[preprocessing.name] = f"now {pixels}"
        # The steps that Keras has traced hold the old mean and deviation as constants.
        graph.model.train_function = graph.model.test_function = graph.model.predict_function = None
    if not preprocessing and STEM_CONV in graph.positions:
        report.pixels = f"{pixels}, from 0..255" if pixels else "those of its training, which the file does not record"
    if preprocessing and preprocessing.given:
        report.pixels = f"{preprocessing.given}, from 0..255"
    labels = {node.name: top.labels for node, name in heads.items() if top and name == top.name}
    graph.adopt(Facts(pixels=pixels, labels=labels))
