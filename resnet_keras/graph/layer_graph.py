"""What a graph of nodes tells about the ResNet in it, and about what comes before and after."""

import re
from collections.abc import Sequence
from typing import Any

from resnet_keras.graph.node import Node
from resnet_keras.network.dilation import Spacing, has_preactivation_spacing, output_stride_of
from resnet_keras.network.layer_names import (
    FINAL_NORM,
    PREACTIVATION,
    SHORTCUT,
    STEM_CONV,
    Position,
    naming_of,
    position_of,
)
from resnet_keras.network.plain_layers import GEOMETRY
from resnet_keras.network.prefixes import NAME_IN_A_RESNET, NAME_OF_ADD
from resnet_keras.network.variants import Traits

_BACKBONE_KINDS = {"Activation", "Add", "BatchNorm", "Conv2D", "Convolution2D", "MaxPooling2D", "Merge", "ReLU"}
_ROI_KINDS = {"MergeRois", "RoiPoolingConv", "SplitRois"}


class LayerGraph:
    """The nodes of a graph that holds a ResNet, or part of one. It may be a live model's or a file's.

    Attributes:
        nodes: all of them, with nested models flattened.
        outputs: the keys, or else the layer names, of its outputs.
        keras_version: the major and minor version of the Keras that made it, or () if that is not known.
        naming: the library whose layer names the ResNet has, as a key of `NAMINGS`.
        positions: the node at each position of the ResNet.
    """

    def __init__(self, nodes: list[Node], outputs: Sequence[str], keras_version: str) -> None:
        self.nodes, self.outputs = nodes, list(outputs)
        self.keras_version = tuple(map(int, re.findall(r"\d+", keras_version)[:2]))
        self.naming = naming_of(node.name for node in nodes)
        self.positions = {position: node for node in nodes if (position := self.position(node))}

    def position(self, node: Node) -> Position | None:
        """Where in the ResNet a node is, or None if it is not one of the ResNet's convs and norms."""
        return position_of(node.name, self.naming)

    def of_kind(self, kind: str) -> Node | None:
        """The first node whose class has this name."""
        return next((node for node in self.nodes if node.kind == kind), None)

    def settings_of(self, node: Node) -> dict[str, Any]:
        """The whole config of a node's layer."""
        return node.config

    @property
    def is_preactivation(self) -> bool:
        """Whether this is ResNet v2."""
        return self.naming == PREACTIVATION

    def traits(self) -> Traits:
        """The traits that the graph shows. One on which its layers disagree matches no variant."""
        convs = self._convs()
        norms = [node for position, node in self.positions.items() if position.norm]
        stem_pool = self._stem_pool()
        return Traits(
            stride_on=_agreed(self._strided_convs()),
            conv_bias=self.is_preactivation or _agreed({node.has_bias for node in convs.values()}),
            epsilon=_agreed({float(f"{node.config['epsilon']:.6g}") for node in norms}),
            stem_pool=stem_pool.padding if stem_pool else None,
            stem_conv=convs[STEM_CONV].padding if STEM_CONV in convs else None,
            preactivation=self.is_preactivation,
        )

    def stage_strides(self) -> dict[int, int]:
        """The stride of each stage's output, in pixels. The stem's output is taken before its pool."""
        stride, strides = 4, {}
        for position, conv in sorted(self._convs().items()):
            if position.stage > 1 and position.unit != SHORTCUT:
                stride *= conv.stride
            strides[position.stage] = stride if position.stage > 1 else 2
        return strides

    def output_stride(self) -> int | None:
        """32, or 16 or 8 where the last stages are dilated. None if the strides and dilation fit none of these."""
        spacings = {position: Spacing(conv.stride, conv.dilation) for position, conv in self._convs().items()}
        if self.is_preactivation:
            return 32 if has_preactivation_spacing(spacings) else None
        return output_stride_of(spacings, self._roi_step())

    def stage_end(self, stage: int) -> Node:
        """The ReLU after a stage's last add, or the stem's. ResNet v2 has one only after its final norm."""
        last = self.positions[max(position for position in self.positions if position.stage == stage)]
        adds = (node for node in self.nodes[self.nodes.index(last) :] if node.kind in ("Add", "Merge"))
        end = last if stage == 1 else next((node for node in adds if _joins_shortcut_to(last, node)), last)
        if self.is_preactivation:
            if stage < 5 or FINAL_NORM not in self.positions:
                return end
            end = self.positions[FINAL_NORM]
        return next((reader for reader in self.nodes if end in reader.inputs), end)

    def foreign_layer(self) -> Node | None:
        """A layer inside the backbone that no ResNet has."""
        first, last = self.positions[min(self.positions)], self.stage_end(max(self.positions).stage)
        before = set(first.upstream())
        inside = [node for node in (last, *last.upstream()) if node not in before]
        foreign = [node for node in inside[1:] if not _belongs_in_backbone(node)]
        if self.of_kind("Card"):  # We name all our layers, so even one of a usual kind is known to be another's.
            adds = (node for node in inside if node.kind == "Add" and NAME_OF_ADD.fullmatch(node.name))
            summands = (_past_passive_layers(source) for add in adds for source in add.inputs)
            foreign += [node for node in summands if node not in before and not _is_our_layer(node)]
        return next(iter(foreign), None)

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
        """The height and width of the model's input, where it or the input of a model nested in it fixes them."""
        if STEM_CONV not in self.positions:
            return None
        path = list(self.positions[STEM_CONV].upstream())[::-1]
        for node in (*path, self.nodes[0]):
            if node.input_size:
                return node.input_size
            if node.kind in {*GEOMETRY, "Resize"} or node.config.get("function") == "image.resize":
                break
        return None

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
        stem = self.positions.get(STEM_CONV)
        pools = (node for node in self.nodes if node.kind == "MaxPooling2D")
        return next((pool for pool in pools if stem in set(pool.upstream())), None)


def _joins_shortcut_to(branch: Node, add: Node) -> bool:
    """A `before_add` may have adds of its own, but all that those read comes from the branch."""
    return {source is branch or branch in set(source.upstream()) for source in add.inputs} == {True, False}


def _past_passive_layers(node: Node) -> Node:
    return _past_passive_layers(node.inputs[0]) if node.is_passive and node.inputs else node


def _is_our_layer(node: Node) -> bool:
    return bool(NAME_IN_A_RESNET.match(node.name)) or node.kind in _ROI_KINDS or node.is_passive


def _belongs_in_backbone(node: Node) -> bool:
    is_usual_kind = node.kind in _BACKBONE_KINDS | _ROI_KINDS or node.kind.endswith(
        ("BatchNormalization", "ZeroPadding2D")
    )
    activation = "relu" if node.kind == "Activation" else "linear"
    is_bent = any(node.config.get(key) for key in ("max_value", "negative_slope", "threshold"))
    is_plain = node.config.get("activation", activation) == activation and not is_bent
    return is_plain and (is_usual_kind or node.is_passive)


def _agreed(values: set[Any]) -> Any:
    """The one value that all layers have. With no layers it is None, and with several values a text that lists them."""
    if len(values) > 1:
        return " and ".join(sorted(map(str, values)))
    return next(iter(values), None)
