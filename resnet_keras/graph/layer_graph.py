"""What a graph of nodes tells about the ResNet in it, and about what comes before and after."""

import json
import re
from dataclasses import replace
from typing import Any

from resnet_keras.graph.node import Node
from resnet_keras.network.dilation import Spacing, output_stride_of
from resnet_keras.network.layer_names import SHORTCUT, STEM_CONV, STEM_NORM, Position, naming_of, position_of
from resnet_keras.network.variants import Traits
from resnet_keras.utils.pixels import LARGEST_SIDE, Pixels

_BACKBONE_KINDS = {"Activation", "Add", "BatchNorm", "Conv2D", "Convolution2D", "MaxPooling2D", "Merge", "ReLU"}
_ROI_KINDS = {"MergeRois", "RoiPoolingConv", "SplitRois"}
_IMAGE_STEPS = {"CenterCrop", "Normalization", "Preprocessing", "Rescaling", "Resizing"}
_AVERAGES = {"AveragePooling2D", "GlobalAveragePooling2D"}


class LayerGraph:
    """The nodes of a graph that holds a ResNet, or part of one. It may be a live model's or a file's.

    Attributes:
        nodes: all of them, with nested models flattened.
        naming: the library whose layer names the ResNet has, as a key of `NAMINGS`.
        positions: the node at each position of the ResNet.
    """

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.naming = naming_of(node.name for node in nodes)
        self.positions = {position: node for node in nodes if (position := self.position(node))}

    def position(self, node: Node) -> Position | None:
        """Where in the ResNet a node is, or None if it is not one of the ResNet's convs and norms."""
        return position_of(node.name, self.naming)

    def of_kind(self, kind: str) -> Node | None:
        """The first node whose class has this name."""
        return next((node for node in self.nodes if node.kind == kind), None)

    def traits(self) -> Traits:
        """The traits that the graph shows. One on which its layers disagree matches no variant."""
        convs = self._convs()
        norms = [node for position, node in self.positions.items() if position.norm]
        stem_pool = self._stem_pool()
        return Traits(
            stride_on=_agreed(self._strided_convs()),
            conv_bias=_agreed({node.has_bias for node in convs.values()}),
            epsilon=_agreed({float(f"{node.config['epsilon']:.6g}") for node in norms}),
            stem_pool=stem_pool.padding if stem_pool else None,
            stem_conv=convs[STEM_CONV].padding if STEM_CONV in convs else None,
        )

    def stage_strides(self) -> dict[int, int]:
        """The stride of each stage's output, in pixels."""
        stride, strides = 4, {}
        for position, conv in sorted(self._convs().items()):
            if position.stage > 1 and position.unit != SHORTCUT:
                stride *= conv.stride
            strides[position.stage] = stride
        return strides

    def output_stride(self) -> int | None:
        """32, or 16 or 8 where the last stages are dilated. None if the strides and dilation fit none of these."""
        spacings = {position: Spacing(conv.stride, conv.dilation) for position, conv in self._convs().items()}
        return output_stride_of(spacings, self._roi_step())

    def stage_end(self, stage: int) -> Node:
        """The ReLU that ends a stage: the reader of the first add after the stage's last norm."""
        last_norm = self.positions[max(position for position in self.positions if position.stage == stage)]
        adds = (node for node in self.nodes if node.kind in ("Add", "Merge"))
        add = next((node for node in adds if last_norm in set(node.upstream())), last_norm)
        return next((reader for reader in self.nodes if add in reader.inputs), add)

    def foreign_layer(self) -> Node | None:
        """A layer inside the backbone that no ResNet has."""
        first, last = self.positions[min(self.positions)], self.positions[max(self.positions)]
        before = set(first.upstream())
        return next((node for node in last.upstream() if node not in before and not _belongs_in_backbone(node)), None)

    def steps_before(self) -> list[Node]:
        """What changes the images on their way to the stem, nearest first."""
        before = self.positions[STEM_CONV].upstream() if STEM_CONV in self.positions else ()
        return [node for node in before if not (node.is_passive or node.only_trains or node.kind == "ZeroPadding2D")]

    def steps_after(self) -> list[Node]:
        """What works on the backbone's feature maps, or beside them."""
        end = self.stage_end(max(self.positions).stage)
        backbone = {end, *end.upstream()}
        return [node for node in self.nodes if node not in backbone and not node.is_passive]

    def input_size(self) -> tuple[int, int] | None:
        """The height and width of the images that reach the stem, where the model's input fixes them."""
        is_resized = any(re.search("Crop|Resiz|UpSampling", step.kind) for step in self.steps_before())
        if is_resized or STEM_CONV not in self.positions:
            return None
        for node in (*self.positions[STEM_CONV].upstream(), self.nodes[0]):
            shape = node.config.get("batch_shape") or node.config.get("batch_input_shape") or []
            # In a channels-first graph, the 3 colours stand where the height should be.
            if len(shape) == 4 and all(side and 3 < side <= LARGEST_SIDE for side in shape[1:3]):
                return tuple(shape[1:3])
        return None

    def pixels(self, usual: Pixels) -> Pixels | None:
        """What the stem is fed, or None where we cannot follow the steps before it.

        Args:
            usual: the pixels that hold if those steps are our own `Preprocessing`, a `preprocess_input`, or absent.
        """
        steps = self.steps_before()
        kinds = [step.kind for step in steps]
        if kinds in ([], ["Preprocessing"]):
            return usual
        if kinds == ["Rescaling"]:
            scale, offset = steps[0].config["scale"], steps[0].config["offset"]
            if isinstance(scale, int | float) and isinstance(offset, int | float) and scale > 0:
                return replace(usual, bgr=False, mean=(-offset / scale,) * 3, std=(1 / scale,) * 3)
        # A preprocess_input shows either as a Lambda with that name, or as operations with Caffe's mean of blue.
        settings = json.dumps([step.config for step in steps])
        is_preprocess_input = "preprocess_input" in settings or "103.93" in settings
        return usual if is_preprocess_input and not _IMAGE_STEPS.intersection(kinds) else None

    def top(self) -> tuple[str, str] | None:
        """The name and activation of the only dense layer, if it reads the backbone's average and ends the graph."""
        dense_layers = [node for node in self.nodes if node.kind == "Dense"]
        if len(dense_layers) != 1:
            return None
        (dense,) = dense_layers
        kinds_before = (node.kind for node in dense.upstream() if not node.is_passive and node.kind != "Flatten")
        pool, end_of_backbone = next(kinds_before, None), next(kinds_before, "ReLU")
        if pool not in _AVERAGES or end_of_backbone not in ("Activation", "ReLU"):
            return None

        # The activation is the dense layer's own, or a layer after it. Any other later layer counts as an unknown one.
        later = self.nodes[self.nodes.index(dense) :]
        after = [node for node in later if not node.is_passive and dense in node.upstream()]
        activations = {node.config.get("activation", node.kind.lower()) for node in (dense, *after)} - {"linear"}
        if not activations:
            return dense.name, "linear"
        return (dense.name, activations.pop()) if activations in ({"softmax"}, {"sigmoid"}) else None

    def _convs(self) -> dict[Position, Node]:
        return {position: node for position, node in self.positions.items() if not position.norm}

    def _roi_step(self) -> int:
        roi_pool = self.of_kind("RoiPoolingConv")
        return roi_pool.config.get("step", 1) if roi_pool else 1

    def _strided_convs(self) -> set[str]:
        """Which convs of the bottleneck blocks carry a stride: "1x1", "3x3", both or neither."""
        convs = self._convs()
        strided = {"1x1"} if self._roi_step() > 1 else set()  # The RoI pooling takes over a stride only from a 1x1.
        for position, conv in convs.items():
            is_in_bottleneck = position._replace(block=0, unit=3) in convs
            if is_in_bottleneck and position.unit != SHORTCUT and conv.stride > 1:
                strided.add("1x1" if position.unit == 1 else "3x3")
        return strided

    def _stem_pool(self) -> Node | None:
        stem_norm = self.positions.get(STEM_NORM)
        pools = (node for node in self.nodes if node.kind == "MaxPooling2D")
        return next((pool for pool in pools if stem_norm in set(pool.upstream())), None)


def _belongs_in_backbone(node: Node) -> bool:
    is_usual_kind = node.kind in _BACKBONE_KINDS | _ROI_KINDS or node.kind.endswith(
        ("BatchNormalization", "ZeroPadding2D")
    )
    is_plain = node.config.get("activation", "relu") in ("relu", "linear") and not node.config.get("max_value")
    return is_plain and (is_usual_kind or node.is_passive)


def _agreed(values: set[Any]) -> Any:
    """The one value that all layers have. With no layers it is None, and with several values a text that lists them."""
    if len(values) > 1:
        return " and ".join(sorted(map(str, values)))
    return next(iter(values), None)
