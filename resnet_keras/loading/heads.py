"""Pairing the layers outside the backbone: a top, a detector's heads, the user's own."""

import re

from resnet_keras.anatomy import Node
from resnet_keras.checkpoints import Checkpoint
from resnet_keras.errors import WeightsError
from resnet_keras.survey import Survey

_TOP = re.compile(r"fc\d*|predictions|classifier\.1")
_OUTPUTS = ("dense_class", "dense_regress")
# The number in these names is a class count, or Keras's running count of layers: it does not identify the layer.
_NUMBERED = (*_OUTPUTS, "dense", "conv2d", "batch_normalization")


def pair_heads(survey: Survey, checkpoint: Checkpoint, new_head: bool) -> dict[Node, str]:
    """The file's layer for each of the model's that has one."""
    nodes = survey.others()
    pairs = {node: node.name for node in nodes if node.name in checkpoint.others}
    for family in _NUMBERED:
        ours = [node for node in nodes if _family(node.name) == family]
        theirs = [name for name in checkpoint.others if _family(name) == family]
        if len(ours) == len(theirs):
            pairs |= dict(zip(sorted(ours, key=lambda n: _number(n.name)), sorted(theirs, key=_number), strict=True))

    def shapes(node: Node, name: str) -> list[str]:
        sides = (checkpoint.contents.layers[name], survey.layers[node].weights)
        return [" and ".join(str(tuple(tensor.shape)) for tensor in tensors) for tensors in sides]

    def fits(node: Node, name: str) -> bool:
        return len(set(shapes(node, name))) == 1

    plain_top = (survey.top() or [None])[0]
    for node in nodes:
        if node in pairs or not checkpoint.has_classifier:
            continue
        named_top = bool(_TOP.fullmatch(node.name)) and node.name == plain_top
        if named_top and not checkpoint.top and not new_head:
            raise WeightsError(f"its head is not the single dense layer that {node.name} is: pass new_head=True")
        unnamed_top = node.name == plain_top and _family(node.name) == "dense"
        if checkpoint.top and (named_top or (unnamed_top and fits(node, checkpoint.top.name))):
            pairs[node] = checkpoint.top.name

    last_dense = [node for node in nodes if node.kind == "Dense"][-1:]
    for node, name in list(pairs.items()):
        if new_head and (not fits(node, name) or node in last_dense or _family(name) in _OUTPUTS):
            del pairs[node]
        elif not fits(node, name):
            theirs_shape, ours_shape = shapes(node, name)
            raise WeightsError(
                f"its trained {name} {theirs_shape} does not fit the model's {node.name} {ours_shape}. "
                "Build the model with the same head, or keep its own with rk.load_weights(..., new_head=True)"
            )
    return pairs


def _family(name: str) -> str:
    return re.sub(r"_\d+$", "", name)


def _number(name: str) -> int:
    return int(name.removeprefix(_family(name)).lstrip("_") or 0)
