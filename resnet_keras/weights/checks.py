"""Whether a file's network is the model's."""

import re
from collections.abc import Iterable

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.network.layer_names import Position, block_counts, depth_of, nearest_depth
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.findings import opening_call
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.presets import PRESETS

_ANYWAY = "Pass force=True to load it anyway."


def check_graph(graph: ModelGraph, file: WeightFile) -> None:
    """Raise a WeightsError if the file has another depth or variant, or a layer that the model lacks."""
    _check_depth(graph, file)
    _check_variant(graph, file)
    # Keras numbers its layers as they are made, so the same code gives other numbers each time that it runs.
    names = {re.sub(r"_\d+$", "", node.name) for node in graph.nodes}
    if file.foreign_layer and re.sub(r"(_\d+)?( \(.*)?$", "", file.foreign_layer) not in names:
        raise WeightsError(f"its backbone has a layer that the model's has not: {file.foreign_layer}. {_ANYWAY}")


def _check_depth(graph: ModelGraph, file: WeightFile) -> None:
    ours, theirs = block_counts(graph.positions), block_counts(file.backbone)
    if missing := [stage for stage in ours if stage not in theirs]:
        raise WeightsError(f"the model has stage {missing[0]}, and the file has not. {_ANYWAY}")
    their_convs, our_convs = _convs_in_a_block(file.backbone), _convs_in_a_block(graph.positions)
    differences = [f"stage {s} has {theirs[s]} blocks, against {ours[s]}" for s in ours if ours[s] != theirs[s]]
    # Whoever adds blocks to a standard network knows that published weights have none for them.
    is_nearest_preset = file.source in PRESETS and file.depth == nearest_depth(graph.positions)
    if is_nearest_preset and all(ours[stage] >= theirs[stage] for stage in ours):
        differences = []
    if max(ours) > 1 and their_convs != our_convs:
        differences.insert(0, f"blocks of {their_convs} convs, against {our_convs}")
    if differences:
        raise WeightsError(
            f"it has depth {file.depth or 'unknown'} and the model {depth_of(graph.positions) or 'another'} "
            f"({differences[0]}). {opening_call(file)} builds the right network. {_ANYWAY}"
        )


def _convs_in_a_block(positions: Iterable[Position]) -> int:
    return max(position.unit for position in positions)


def _check_variant(graph: ModelGraph, file: WeightFile) -> None:
    traits = graph.traits()
    # Where the file may be one of several variants, the model's graph decides among them.
    differences = min((possible.differences(traits) for possible in file.possible_traits), key=len)
    if not differences:
        return
    theirs = " or ".join(map(repr, file.variants)) or "unknown"
    ours = next(map(repr, traits.variants()), "another")
    details = "; ".join(f"{name.replace('_', ' ')}: {a}, against {b}" for name, (a, b) in differences.items())
    remedy = f"Use {opening_call(file)}, or build the blocks with variant={theirs}. " if file.variants else ""
    raise WeightsError(f"it is variant {theirs} and the model is {ours} ({details}). {remedy}{_ANYWAY}")


def check_sampling(graph: ModelGraph, file: WeightFile) -> None:
    """Raise a WeightsError if the file's RoI head is known to have sampled other points than the model's does."""
    roi_pool = graph.of_kind("RoiPoolingConv")
    ours, theirs = roi_pool and roi_pool.config.get("sampling"), file.sampling
    if ours and theirs and ours != theirs:
        remedy = f"Build the classifier with sampling={theirs!r}"
        if theirs == "crop_and_resize":
            remedy = (
                f"Build it with frcnn.Network({file.variants[0]!r}, sampling={theirs!r}), for that project's pixels"
            )
        raise WeightsError(f"its head was trained on RoIs sampled as {theirs!r}, not {ours!r}. {remedy}. {_ANYWAY}")
