"""Whether a file's network is the model's."""

from resnet_keras.checkpoints import Checkpoint
from resnet_keras.checkpoints.recognise import depth_of
from resnet_keras.errors import WeightsError
from resnet_keras.naming import Place, block_counts
from resnet_keras.roi import SAMPLINGS
from resnet_keras.survey import Survey

_ANYWAY = "Pass force=True to load it anyway."


def check_graph(survey: Survey, checkpoint: Checkpoint) -> None:
    _check_depth(survey, checkpoint)
    _check_variant(survey, checkpoint)
    if checkpoint.foreign_layer and checkpoint.foreign_layer.split()[0] not in [node.name for node in survey.nodes]:
        raise WeightsError(f"its backbone has a layer that the model's has not: {checkpoint.foreign_layer}. {_ANYWAY}")


def _check_depth(survey: Survey, checkpoint: Checkpoint) -> None:
    ours, theirs = block_counts(survey.places), block_counts(checkpoint.backbone)
    if missing := [stage for stage in ours if stage not in theirs]:
        raise WeightsError(f"the model has stage {missing[0]}, and the file has not. {_ANYWAY}")
    kinds = [_kind_of_block(list(places)) for places in (checkpoint.backbone, survey.places)]
    differences = [f"stage {s} has {theirs[s]} blocks, against {ours[s]}" for s in ours if ours[s] != theirs[s]]
    if max(ours) > 1 and kinds[0] != kinds[1]:
        differences.insert(0, f"blocks of {kinds[0]} convs, against {kinds[1]}")
    if differences:
        raise WeightsError(
            f"it has depth {checkpoint.depth or 'unknown'} and the model {depth_of(list(survey.places)) or 'another'} "
            f"({differences[0]}). {opening_call(checkpoint)} builds the right network. {_ANYWAY}"
        )


def _kind_of_block(places: list[Place]) -> int:
    return max(place.unit for place in places)


def _check_variant(survey: Survey, checkpoint: Checkpoint) -> None:
    traits = survey.traits()
    fewest = min((graph.differences(traits) for graph in checkpoint.graphs), key=len)
    if fewest:
        theirs = " or ".join(map(repr, checkpoint.variants)) or "unknown"
        ours = next(map(repr, traits.variants()), "another")
        details = "; ".join(f"{name.replace('_', ' ')}: {a}, against {b}" for name, (a, b) in fewest.items())
        remedy = f"Use {opening_call(checkpoint)}, or build the blocks with variant={theirs}. "
        raise WeightsError(
            f"it is variant {theirs} and the model is {ours} ({details}). {remedy * bool(checkpoint.variants)}{_ANYWAY}"
        )


def check_sampling(survey: Survey, checkpoint: Checkpoint) -> None:
    roi_pool = survey.of_kind("RoiPoolingConv")
    ours, theirs = roi_pool and roi_pool.config.get("sampling"), checkpoint.sampling
    if ours and theirs and ours != theirs:
        remedy = f"Build the classifier with sampling={theirs!r}" if theirs in SAMPLINGS else "Pass new_head=True"
        raise WeightsError(f"its head was trained on RoIs sampled as {theirs!r}, not {ours!r}. {remedy}. {_ANYWAY}")


def opening_call(checkpoint: Checkpoint) -> str:
    """The line of Python that builds the file's network."""
    arguments = [f"weights={checkpoint.source!r}"]
    if len(checkpoint.variants) > 1:
        arguments.append(f"variant={checkpoint.variants[0]!r}")
    if (last := max(checkpoint.backbone).stage) < 5:
        arguments.append(f"outputs='C{last}'")
    elif checkpoint.has_classifier and not checkpoint.top:
        arguments.append("include_top=False")
    if checkpoint.pixels is None:
        arguments.append("include_preprocessing=False")
    return f"rk.resnet({', '.join(arguments)})"
