"""The top of a file's network: as its config describes it, or as far as its bare weights show it."""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from resnet_keras.graph.ending import Ending, ending_of
from resnet_keras.network.facts import Status
from resnet_keras.network.plain_layers import GLOBAL_POOLS, WEIGHTED, NotPlainError, PlainLayer, global_pool
from resnet_keras.utils.bundled import default_labels, is_imagenet_top
from resnet_keras.utils.tables import abridged

if TYPE_CHECKING:
    from resnet_keras.weights.identify import WeightFile

_NAMES_OF_POOLS = {"avg": r"global_?av|avg_pool$", "max": r"global_?max|max_pool$"}
_NAMES_OF_OTHER_STEPS = r"lambda|tf[._]|unit_norm|multiply|concatenate"


@dataclass(frozen=True)
class Top:
    """A head that we can rebuild.

    Attributes:
        ending: its layers and its activation.
        labels: the names of its classes.
        pooling: how well the file tells how the feature map was pooled. Where it does not, `ending` has an average.
    """

    ending: Ending
    labels: list[str] | None
    pooling: Status

    @property
    def name(self) -> str:
        return self.ending.last_dense.name

    @property
    def classes(self) -> int:
        return self.ending.last_dense.settings["units"]


def top_of(file: "WeightFile") -> Top:
    """The file's top, or a NotPlainError that says why it has none that can be rebuilt."""
    if file.has_graph:
        ending, pooling = ending_of(file.graph), Status.RECORDED
    elif file.facts.traits:
        ending, pooling = _ending_in_our_h5(file), Status.RECORDED
    else:
        dense = _only_dense_layer(file)
        kind, pooling = _pooling(file, dense)
        ending = Ending((global_pool(kind), dense), file.facts.activation)
    _check_against_weights(ending, file)

    top = Top(ending, None, pooling)
    labels = (file.facts.labels or {}).get(top.name) or file.facts.label_names
    if labels and len(labels) == top.classes:
        return replace(top, labels=list(map(str, labels)))
    return replace(top, labels=default_labels(top.name, top.classes))


def _ending_in_our_h5(file: "WeightFile") -> Ending:
    if not file.facts.top:
        raise NotPlainError("the file does not describe it")
    # Formats 1 and 2 recorded a top only if it was an average and one dense layer.
    layers = file.facts.top_layers or (global_pool("avg"), _only_dense_layer(file))
    return Ending(layers, file.facts.top[1])


def _only_dense_layer(file: "WeightFile") -> PlainLayer:
    name, *more = file.head_layers
    kernel, *bias = file.contents.layers[name]
    # A dotted name is a part of some PyTorch module, whose weightless parts we cannot see. Those of a numbered
    # `fc` or `classifier` are taken to be dropout or flattening.
    is_inside_a_module = not re.fullmatch(r"[^.]*|(fc|classifier|head)\.\d", name)
    if more or is_inside_a_module or kernel.shape[0] != file.feature_channels:
        raise NotPlainError("the file has its weights, but does not say how they are joined")
    return PlainLayer(name, "Dense", {"units": kernel.shape[1], "use_bias": bool(bias)})


def _pooling(file: "WeightFile", dense: PlainLayer) -> tuple[str, Status]:
    """How a file without a graph pooled its feature map. The names of its weightless layers may tell."""
    if file.facts.pooling:
        if file.facts.pooling not in GLOBAL_POOLS:
            raise NotPlainError(f"its config pools by {file.facts.pooling!r:.40}")
        return file.facts.pooling, Status.RECORDED
    names = file.contents.names
    if step := _unseen_step(file, dense):
        raise NotPlainError(f"the file does not say what {step} does")
    listed = [kind for kind, pattern in _NAMES_OF_POOLS.items() if any(re.match(pattern, name) for name in names)]
    if len(listed) == 1:
        return listed[0], Status.RECORDED
    # Such files never list a pool, so its absence is no sign of an unusual one.
    hides_its_pool = file.contents.is_nested or file.contents.is_from_pytorch
    is_as_published = is_imagenet_top(dense.name, dense.settings["units"])
    return "avg", Status.ASSUMED if (hides_its_pool or is_as_published) and not listed else Status.MISSING


def _unseen_step(file: "WeightFile", dense: PlainLayer) -> str | None:
    """A listed layer that may have changed the features on their way to the dense layer."""
    names = file.names_after_backbone()  # The last comes first.
    steps = [name for name in names if re.match(_NAMES_OF_OTHER_STEPS, name)]
    # Only a file that has its layers in order tells an activation before the dense layer from the one after it.
    before_dense = names[names.index(dense.name) :] if file.contents.is_nested and dense.name in names else []
    steps += [name for name in before_dense if re.match("activation|elu|softmax", name)]
    return next(iter(steps), None) or file.outer_layer("(max|average)_pooling2d", names)


def _check_against_weights(ending: Ending, file: "WeightFile") -> None:
    """The description must account for all the weights. This also keeps a config from asking for a huge layer."""
    weighted = [layer for layer in ending.layers if layer.kind in WEIGHTED]
    if sorted(layer.name for layer in weighted) != sorted(file.head_layers):
        raise NotPlainError(f"its config does not account for the weights of {abridged(file.head_layers)}")
    for layer in weighted:
        shape = file.contents.layers[layer.name][0].shape
        if layer.kind == "Dense" and shape[1:] != (layer.settings.get("units"),):
            raise NotPlainError(f"the kernel of {layer.name} is {shape}, unlike its config")
