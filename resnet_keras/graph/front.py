"""What a model does to its images before they reach the stem."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from resnet_keras.graph.chains import check_length, is_left_out, plain_layer
from resnet_keras.graph.colour_steps import REVERSED, ColourStep, after_conversion, changes_only_colours, colour_step
from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.graph.node import Node
from resnet_keras.network.layer_names import STEM_CONV
from resnet_keras.network.plain_layers import (
    GEOMETRY,
    LARGEST_UPSAMPLING,
    TRAINING_ONLY,
    WEIGHTED,
    NotPlainError,
    PlainLayer,
)
from resnet_keras.utils.pixels import Pixels


@dataclass(frozen=True)
class Front:
    """The layers in front of the stem. All that change only the colours are replaced by one `Preprocessing` layer.

    Attributes:
        before: the layers that come before that one.
        after: those that come after it. In a model that does not change the colours, these are all.
        colour_steps: the names of the layers that it replaces.
        pixels: what they make of RGB in 0..255. None if there are none, or if we cannot follow them.
        obstacle: why the front cannot be rebuilt, if so.
    """

    before: tuple[PlainLayer, ...] = ()
    after: tuple[PlainLayer, ...] = ()
    colour_steps: tuple[str, ...] = ()
    pixels: Pixels | None = None
    obstacle: str | None = None

    @property
    def layers(self) -> tuple[PlainLayer, ...]:
        return self.before + self.after

    @property
    def has_one_colour_step(self) -> bool:
        return len(self.colour_steps) == 1

    @property
    def resizes(self) -> bool:
        return any(layer.kind in GEOMETRY for layer in self.layers)

    def first_size(self) -> tuple[int, int] | None:
        """The height and width that images are resized to, if nothing changes their size before that."""
        first = next((layer for layer in self.layers if layer.kind in GEOMETRY), None)
        return (first.settings["height"], first.settings["width"]) if first and first.kind == "Resizing" else None


def front_of(graph: LayerGraph) -> Front:
    try:
        path = _path_to_stem(graph)
        front = _front(graph, [node for node in path if not is_left_out(node)])
        if len({node.input_size for node in path} - {None}) > 1 and not front.resizes:
            raise NotPlainError(f"{' or '.join(front.colour_steps)} changes the size of its images")
        if weighted := next((layer for layer in front.layers if layer.kind in WEIGHTED), None):
            raise NotPlainError(f"{weighted.name} has weights")
        growth = math.prod(
            float(np.max(layer.settings.get("size", 2))) for layer in front.layers if layer.kind == "UpSampling2D"
        )
        if growth > LARGEST_UPSAMPLING:
            raise NotPlainError(f"it is past the limit of enlarging images {LARGEST_UPSAMPLING} times")
        return front
    except NotPlainError as error:
        return Front(obstacle=str(error))


def _front(graph: LayerGraph, nodes: list[Node]) -> Front:
    check_length(nodes)
    colours = [node for node in nodes if node.kind == "Preprocessing" or changes_only_colours(node)]
    if not colours:
        return Front(after=tuple(plain_layer(graph, node) for node in nodes))

    first, last = nodes.index(colours[0]), nodes.index(colours[-1])
    # Augmentation between two colour steps would now work on another scale, so it is left out.
    earlier = nodes[:first] + [node for node in nodes[first:last] if node not in colours and not node.only_trains]
    before = tuple(plain_layer(graph, node) for node in earlier)
    for node, layer in zip(earlier, before, strict=True):
        adds_border = layer.kind == "ZeroPadding2D" or layer.settings.get("pad_to_aspect_ratio")
        if layer.kind not in GEOMETRY | TRAINING_ONLY or (adds_border and nodes.index(node) > first):
            raise NotPlainError(f"{node.description} changes the pixels before they are normalised")
    after = tuple(plain_layer(graph, node) for node in nodes[last + 1 :])
    return Front(before, after, tuple(node.name for node in colours), _pixels_after(graph, colours))


def _pixels_after(graph: LayerGraph, colours: list[Node]) -> Pixels | None:
    ours = [node for node in colours if node.kind == "Preprocessing"]
    steps = [colour_step(node) for node in colours if node not in ours]
    known = [step for step in steps if step is not None]
    together = functools.reduce(ColourStep.then, known, ColourStep.of())
    if ours:
        changes_nothing = not (together.reverses or together.offset.any()) and (together.scale == 1).all()
        settings, fed = graph.settings_of(ours[0]), together.pixels()
        wanted = Pixels(**settings["weights"])
        if len(ours) == 1 and len(known) == len(steps):
            if changes_nothing:
                return wanted
            # A model from `applications` may convert what its user's own steps have made.
            if settings.get("given") and fed and ours[0] is colours[-1]:
                return after_conversion(fed, Pixels(**settings["given"]), wanted)
        raise NotPlainError(f"its pixels are changed twice, by {' and by '.join(node.name for node in colours)}")
    pixels = together.pixels() if len(known) == len(steps) else None
    # A cast alone says nothing of what the model was fed.
    return pixels if pixels and (pixels.bgr or any(pixels.mean) or set(pixels.std) != {1}) else None


def _path_to_stem(graph: LayerGraph) -> list[Node]:
    """The nodes from the model's input to the stem, without the stem's own padding."""
    if STEM_CONV not in graph.positions:
        return []
    node, path = graph.positions[STEM_CONV], []
    if node.padding.startswith("pad"):
        node = node.inputs[0]
    while node.inputs:
        if len(node.inputs) > 1:
            raise NotPlainError(f"{node.name} reads more than one tensor")
        node = _as_reversal(node.inputs[0]) or node.inputs[0]
        path.append(node)
    return path[::-1]


def _as_reversal(node: Node) -> Node | None:
    """Keras 3's `preprocess_input` turns RGB into BGR by stacking the three channels. This is that as one node."""
    if node.kind != "Stack" or not node.inputs or node.config.get("axis") not in (-1, 3):
        return None
    source = node.inputs[0].inputs
    picks = [(pick.kind, pick.inputs, *pick.arguments.values()) for pick in node.inputs]
    is_reversal = picks == [("GetItem", source, (..., channel)) for channel in (2, 1, 0)]
    return Node(node.name, "GetItem", {}, source, {"key": REVERSED}) if is_reversal else None
