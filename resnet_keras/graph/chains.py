"""Reading a run of nodes, each of which feeds only the next, as layers that can be rebuilt."""

from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.graph.node import Node
from resnet_keras.network.plain_layers import KINDS, MOST_LAYERS, NotPlainError, PlainLayer


def plain_layer(graph: LayerGraph, node: Node) -> PlainLayer:
    """The layer that gives what this node gave at inference, or a NotPlainError."""
    if node.is_custom:
        raise NotPlainError(f"{node.name} is of a class that is not Keras's, {node.kind}")
    if node.config.get("function") == "image.resize" and list(node.arguments) == ["size"]:
        return PlainLayer(node.name, "Resizing", dict(zip(("height", "width"), node.arguments["size"], strict=False)))
    if node.kind == "Resize" and "size" in node.config:  # keras.ops.image.resize
        settings = dict(node.config)
        return PlainLayer(
            node.name, "Resizing", dict(zip(("height", "width"), settings.pop("size"), strict=False)) | settings
        )
    if node.kind not in KINDS:
        raise NotPlainError(f"{node.name} is a {node.kind} layer")
    if _always_trains(node):
        raise NotPlainError(f"{node.name} is called with training=True")

    settings, version = graph.settings_of(node), graph.keras_version
    if node.kind.startswith("Global"):  # It gives the same wherever its model had the channels.
        settings = {"keepdims": settings.get("keepdims", False)}
    if node.kind == "RandomCrop" and version < (3,):  # Outside of training, Keras 2's scales the image to fit.
        return PlainLayer(node.name, "Resizing", settings | {"crop_to_aspect_ratio": True})
    is_smoothing = node.kind == "UpSampling2D" and settings.get("interpolation", "nearest") != "nearest"
    if (node.kind == "RandomCrop" and version < (3, 10)) or (is_smoothing and version < (2, 4)):
        raise NotPlainError(f"{node.name} ({node.kind}) may have worked otherwise in the Keras that saved it")
    return PlainLayer(node.name, node.kind, settings)


def is_left_out(node: Node) -> bool:
    """Whether a node does nothing at inference, and is not among the kinds that are rebuilt for training's sake."""
    return (node.is_passive or node.only_trains) and node.kind not in KINDS and not _always_trains(node)


def _always_trains(node: Node) -> bool:
    """Whether it is called with `training=True`. For augmentation that is the default, which `predict` overrules."""
    return bool(node.arguments.get("training")) and not node.kind.startswith("Random")


def check_length(nodes: list[Node]) -> None:
    if len(nodes) > MOST_LAYERS:
        raise NotPlainError(f"it is past the limit of {MOST_LAYERS} layers on one side of the ResNet")
