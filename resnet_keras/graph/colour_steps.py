"""The layers and operations that only scale, shift or reorder colours. Any run of them amounts to one `Pixels`."""

import base64
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from resnet_keras.graph.node import Node
from resnet_keras.network.plain_layers import NotPlainError
from resnet_keras.utils.pixels import PIXELS, Pixels

# What an operation with a constant multiplies by, and then adds. TensorFlow's and Keras's names are in lower case.
_ARITHMETIC = {
    "add|bias_add": lambda constant: (1, constant),
    "subtract": lambda constant: (1, -constant),
    "multiply": lambda constant: (constant, 0),
    "divide|truediv|truedivide": lambda constant: (1 / constant, 0),
}
# What `preprocess_input` does in each module of keras.applications.
_APPLICATIONS = {
    "resnet|resnet50|vgg16|vgg19": "caffe",
    "densenet": "torch",
    "inception_resnet_v2|inception_v3|mobilenet|mobilenet_v2|nasnet|resnet_v2|xception": "-1..1",
}
REVERSED = (..., slice(None, None, -1))


@dataclass(frozen=True)
class ColourStep:
    """The channels are reversed or not, then multiplied by `scale`, and `offset` is added. Both have three values."""

    reverses: bool
    scale: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(cls, scale: Any = 1, offset: Any = 0, reverses: bool = False) -> "ColourStep":
        """From numbers, or arrays with one for each colour. Anything else is a ValueError or a TypeError."""
        return cls(reverses, *(np.broadcast_to(np.asarray(x, float), (1, 1, 1, 3)).ravel() for x in (scale, offset)))

    @classmethod
    def making(cls, pixels: Pixels) -> "ColourStep":
        """The step from RGB in 0..255 to these pixels."""
        return cls.of(1 / np.array(pixels.std), -np.divide(pixels.mean, pixels.std), pixels.bgr)

    def then(self, later: "ColourStep") -> "ColourStep":
        order = slice(None, None, -1 if later.reverses else 1)
        scale, offset = self.scale[order] * later.scale, self.offset[order] * later.scale + later.offset
        return ColourStep(self.reverses != later.reverses, scale, offset)

    def pixels(self) -> Pixels | None:
        """What this makes of RGB in 0..255. None if it was clearly made for other input, such as 0..1."""
        from_black, from_white = self.offset, 255 * self.scale + self.offset
        if not ((self.scale > 0) & (np.abs([from_black, from_white]) <= 256)).all():
            return None
        mean, std = ([float(f"{x:.7g}") + 0 for x in row] for row in (-self.offset / self.scale, 1 / self.scale))
        return Pixels(self.reverses, tuple(mean), tuple(std))


def after_conversion(fed: Pixels, given: Pixels, wanted: Pixels) -> Pixels | None:
    """What comes out of a layer that converts `given` pixels to `wanted` ones, if it is `fed` these."""
    if fed.has_colours_of(given):
        return wanted
    undo = ColourStep.of(given.std, given.mean).then(ColourStep.of(reverses=given.bgr))
    colours = ColourStep.making(fed).then(undo).then(ColourStep.making(wanted)).pixels()
    return colours and wanted.with_colours_of(colours)


def changes_only_colours(node: Node) -> bool:
    """Whether a node leaves each pixel in its place. A function of the user's is taken to, unless it names resizing."""
    if node.kind == "Lambda":
        if word := re.search(r"resize|crop|pad|upsampl|repeat|tile|reshape|transpose", _words_in_function(node)):
            raise NotPlainError(f"{node.name} is a Lambda layer that mentions {word[0]}")
        return True
    is_known_layer = node.kind in ("Normalization", "Rescaling") and not node.is_custom
    return is_known_layer or colour_step(node) is not None


def colour_step(node: Node) -> ColourStep | None:
    """What a node does to colours, where its config tells."""
    try:
        with np.errstate(all="ignore"):
            return None if node.is_custom else _colour_step(node)
    except (KeyError, TypeError, ValueError):  # Its constants are missing, or are not one for each colour.
        return None


def _colour_step(node: Node) -> ColourStep | None:
    config = node.config
    if node.kind == "Rescaling":
        return ColourStep.of(config["scale"], config.get("offset", 0))
    if node.kind == "Normalization":
        if (
            config["variance"] is None
            or config.get("invert")
            or np.ravel(config.get("axis", -1)).tolist() in ([1], [2])
        ):
            return None
        deviation = np.maximum(np.sqrt(config["variance"]), 1e-7)
        return ColourStep.of(1 / deviation, -np.asarray(config["mean"]) / deviation)
    if node.kind == "Lambda":
        return _preprocess_input(node)

    operation = str(config["function"] if node.kind.endswith("OpLambda") else node.kind).rpartition(".")[2].lower()
    constant = next(iter(node.arguments.values()), None)
    if operation == "cast":
        return ColourStep.of() if "float" in str(constant or config.get("dtype")) else None
    if operation == "getitem":
        return ColourStep.of(reverses=True) if constant == REVERSED else None
    for names, scale_and_offset in _ARITHMETIC.items():
        if re.fullmatch(names, operation) and constant is not None:
            return ColourStep.of(*scale_and_offset(np.asarray(constant, float)))
    return None


def _preprocess_input(node: Node) -> ColourStep | None:
    """A Lambda is known only by the module that its function is from. These modules have no other that fits."""
    function = node.config["function"]
    module = function.get("module") if isinstance(function, dict) else node.config.get("module")
    for names, pixels in _APPLICATIONS.items():
        if re.fullmatch(rf"(tensorflow|tf_keras|keras)(\.\w+)*?[._]applications\.({names})", str(module)):
            return ColourStep.making(PIXELS[pixels])
    return None


def _words_in_function(node: Node) -> str:
    """The function's name, or its bytecode as text, in which the names that it calls can be read. It is never run."""
    function = node.config.get("function")
    if isinstance(function, dict):
        function = function.get("config")
    code = function.get("code") if isinstance(function, dict) else function[0] if isinstance(function, list) else None
    if code is None:
        return str(function).lower()
    try:
        text = base64.b64decode(code).decode("latin-1")
    except ValueError:  # Keras 1 stored the bytes as they were.
        text = str(code)
    return re.sub(r"[ -~]{1,300}\.py", "", text).lower()  # The path of its script may hold any word.
