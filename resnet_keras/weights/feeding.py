"""What a file's network was fed: the layers in front of its stem, and the pixels that reached it."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from resnet_keras.graph.colour_steps import after_conversion
from resnet_keras.graph.front import Front, front_of
from resnet_keras.network.facts import Status
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import KERAS_LOADING, PIXELS, Pixels

if TYPE_CHECKING:
    from resnet_keras.weights.identify import WeightFile

# Without a graph, the name of such a layer shows that there was a step, but not what it did.
_NAMES_OF_COLOUR_STEPS = r"rescaling|normalization|lambda|tf[._]"
_NAMES_OF_RESIZING_STEPS = r"resiz|crop|up_?sampl|tf\.image"


def front_in(file: "WeightFile") -> Front:
    """The layers in front of the stem, as far as the file describes or lists them."""
    facts = file.facts
    if file.has_graph:
        _read_adapted_statistics(file)
        return front_of(file.graph)
    if facts.traits:  # Our own h5 describes them.
        return Front(facts.before_preprocessing or (), facts.after_preprocessing or (), obstacle=facts.front_obstacle)
    if file.is_detector and not file.contents.is_from_pytorch:  # Keras's detectors have such layers for other ends.
        return Front()
    if weighted := next((name for name in file.head_layers if _works_on_images(file, name)), None):
        return Front(obstacle=f"{weighted} has weights")
    names = file.names_before_backbone()
    resizing = [name for name in names if re.search(_NAMES_OF_RESIZING_STEPS, name)]
    resizing += filter(None, [file.outer_layer("zero_padding", names)])
    may_be_a_decoders = not file.contents.lists_in_order and file.head_layers and not file.has_classifier
    if resizing and not may_be_a_decoders:
        return Front(obstacle=f"the file lists {resizing[0]}, but not its settings")
    return Front(colour_steps=tuple(name for name in names if re.match(_NAMES_OF_COLOUR_STEPS, name)))


def _works_on_images(file: "WeightFile", name: str) -> bool:
    """Whether a layer outside the ResNet is a batch normalisation of colours, or a conv from colours to colours."""
    first, *others = file.contents.layers[name]
    is_norm, is_conv = len(others) == 3 and len(first.shape) == 1, len(first.shape) == 4 and first.shape[2] <= 4
    return (is_norm or is_conv) and first.shape[-1] == file.channels


def _read_adapted_statistics(file: "WeightFile") -> None:
    """A Normalization layer that was adapted to the data has its mean and variance as weights, not in its config."""
    for node in file.graph.nodes:
        if node.kind == "Normalization" and node.name in file.others:
            node.config["mean"], node.config["variance"], *_ = file.contents.arrays(node.name)


def pixels_in(file: "WeightFile", variant: str | None = None) -> tuple[Pixels | None, Status]:
    """What the stem was fed, if that is known, and how well. Where the file may be several variants, name one."""
    front = file.front
    if front.obstacle or (front.colour_steps and not front.pixels) or _converts_unknown_input(file):
        return None, Status.MISSING
    if front.pixels:
        return _resizing(file).with_colours_of(front.pixels), Status.RECORDED
    if file.facts.pixels:
        return _resizing(file), Status.RECORDED
    # We always record the pixels that we know. And whoever gave a Keras model a head may have fed it anything.
    is_of_unknown_habits = file.is_ours or (file.has_own_head and not file.contents.is_from_pytorch)
    if is_of_unknown_habits or (file.naming == "detectron2" and variant not in ("detectron2", None)):
        return None, Status.MISSING
    colours = PIXELS["detectron2"] if variant == "detectron2" else _usual(file)
    return _resizing(file).with_colours_of(colours), Status.ASSUMED


def pixels_for(file: "WeightFile", variant: str | None, stated: Pixels | None) -> Pixels | None:
    """The file's pixels, with the colours that a caller states. Those may not contradict what the model itself did."""
    pixels, _ = pixels_in(file, variant)
    if stated is None:
        return pixels
    if file.facts.given and file.facts.pixels and _converts_unknown_input(file):
        converted = after_conversion(stated, file.facts.given, file.facts.pixels)
        return converted and _resizing(file).with_colours_of(converted)
    if pixels and (file.front.pixels or file.facts.has_preprocessing) and not pixels.has_colours_of(stated):
        raise WeightsError(f"its own layers make {pixels}, not {stated}: leave out pixels")
    return _resizing(file).with_colours_of(stated)


def _converts_unknown_input(file: "WeightFile") -> bool:
    """A model from `applications` expects Keras's pixels, but whoever gave it a head may have fed it anything."""
    return bool(file.facts.given) and file.has_own_head and len(file.front.colour_steps) < 2


def _usual(file: "WeightFile") -> Pixels:
    return PIXELS[file.likely_writer.pixels]


def _resizing(file: "WeightFile") -> Pixels:
    """Pixels that bring a photo to size as the file's network saw it."""
    is_a_keras_users = file.has_own_head and not file.contents.is_from_pytorch
    pixels = file.facts.pixels or (KERAS_LOADING if is_a_keras_users else _usual(file))
    if is_a_keras_users and file.facts.given:  # Those are the pixels of the weights that it started from.
        pixels = KERAS_LOADING.with_colours_of(pixels)
    size = file.input_size or (None if file.facts.pixels and not file.has_graph else file.front.first_size())
    return replace(pixels, size=size) if size else pixels
