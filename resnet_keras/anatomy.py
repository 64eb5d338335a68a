"""Facts read off a network's graph, whether a live model's or one described in a file."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from resnet_keras.naming import STEM_CONV, STEM_NORM, Place, naming_of, place_of
from resnet_keras.variants import Pixels, Traits

# Layers that change nothing at inference.
PASSIVE = {"Card", "Dropout", "Functional", "Identity", "InputLayer", "Model", "Sequential", "SpatialDropout2D"}
_BACKBONE = PASSIVE | {"Activation", "Add", "Conv2D", "Convolution2D", "MaxPooling2D", "Merge", "ReLU"}
_IMAGE_STEPS = {"CenterCrop", "Normalization", "Preprocessing", "Rescaling", "Resizing"}
_AVERAGES = {"AveragePooling2D", "GlobalAveragePooling2D"}


@dataclass(eq=False)
class Node:
    name: str
    kind: str  # the layer's class
    config: dict[str, Any]
    inputs: list["Node"] = field(default_factory=list, repr=False)

    def upstream(self) -> Iterator["Node"]:
        """The nodes that feed this one, nearest first."""
        queue, seen = [self], {self}
        for node in queue:
            fresh = [source for source in dict.fromkeys(node.inputs) if source not in seen]
            seen.update(fresh)
            queue += fresh
            yield from fresh

    @property
    def stride(self) -> int:
        return int(self.config.get("strides", self.config.get("subsample", (1, 1)))[0])

    @property
    def padding(self) -> str:
        """The padding of a conv or a pool, in the words of `Traits`."""
        if self.config.get("padding", self.config.get("border_mode")) == "same":
            return "same"
        if not self.inputs or self.inputs[0].kind != "ZeroPadding2D":
            return "valid"
        rows = self.inputs[0].config["padding"][0]
        before, after = (rows, rows) if isinstance(rows, int) else rows
        return {(before, before): f"pad {before}", (0, 1): "ceil"}.get((before, after), f"pad {before}, {after}")


class Anatomy:
    """The nodes of a graph that holds a ResNet, or part of one."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.naming = naming_of(node.name for node in nodes)
        self.places = {place: node for node in nodes if (place := self.place(node))}

    def place(self, node: Node) -> Place | None:
        return place_of(node.name, self.naming)

    def of_kind(self, kind: str) -> Node | None:
        return next((node for node in self.nodes if node.kind == kind), None)

    def strides(self) -> dict[int, int]:
        """The stride of each stage's output, in pixels."""
        stride, strides = 4, {}
        for place, node in sorted(self.places.items()):
            if place.stage > 1 and place.unit and not place.norm:
                stride *= node.stride
            strides[place.stage] = stride
        return strides

    def traits(self) -> Traits:
        convs = {place: node for place, node in self.places.items() if not place.norm}
        norms = [node for place, node in self.places.items() if place.norm]
        strided = {
            "1x1" if place.unit == 1 else "3x3"
            for place, node in convs.items()
            if place.unit and node.stride > 1 and Place(place.stage, 0, 3, False) in convs
        }
        if (roi_pool := self.of_kind("RoiPoolingConv")) and roi_pool.config.get("step", 1) > 1:
            strided.add("1x1")  # the sampler has taken over the stride of stage 5
        pools = (node for node in self.nodes if node.kind == "MaxPooling2D")
        stem_pool = next((pool for pool in pools if self.places.get(STEM_NORM) in set(pool.upstream())), None)
        return Traits(
            stride_on=_agreed(strided),
            conv_bias=_agreed({node.config.get("use_bias", node.config.get("bias")) for node in convs.values()}),
            epsilon=_agreed({float(f"{node.config['epsilon']:.6g}") for node in norms}),
            stem_pool=stem_pool.padding if stem_pool else None,
            stem_conv=convs[STEM_CONV].padding if STEM_CONV in convs else None,
        )

    def top(self) -> tuple[str, str] | None:
        """The name and activation of a dense layer that reads the backbone's average and ends the graph."""
        dense = [node for node in self.nodes if node.kind == "Dense"]
        if len(dense) != 1:
            return None
        before = (node.kind for node in dense[0].upstream() if node.kind not in PASSIVE | {"Flatten"})
        if next(before, None) not in _AVERAGES or next(before, "ReLU") not in ("Activation", "ReLU"):
            return None
        later = self.nodes[self.nodes.index(dense[0]) :]
        after = [node for node in later if node.kind not in PASSIVE and dense[0] in node.upstream()]
        activations = {node.config.get("activation", node.kind.lower()) for node in (*dense, *after)} - {"linear"}
        if len(activations) > 1 or not activations <= {"softmax", "sigmoid"}:
            return None
        return dense[0].name, next(iter(activations), "linear")

    def foreign_layer(self) -> str | None:
        """A layer inside the backbone that no ResNet has."""
        stem, last = self.places[min(self.places)], self.places[max(self.places)]
        for node in set(last.upstream()) - set(stem.upstream()):
            usual = node.kind in _BACKBONE or node.kind.endswith(("BatchNormalization", "ZeroPadding2D"))
            plain = node.config.get("activation", "relu") in ("relu", "linear") and not node.config.get("max_value")
            if not plain or not (usual or node.kind in ("MergeRois", "RoiPoolingConv", "SplitRois", "BatchNorm")):
                return f"{node.name} ({node.config.get('activation', node.kind)})"
        return None

    def pixels(self, usual: Pixels) -> Pixels | None:
        """What the stem is fed, given the layers before it. None where we cannot follow them."""
        idle = PASSIVE | {"ZeroPadding2D"}
        before = self.places[STEM_CONV].upstream() if STEM_CONV in self.places else ()
        steps = [node for node in before if node.kind not in idle and not node.kind.startswith("Random")]
        if [node.kind for node in steps] == ["Rescaling"]:
            scale, offset = steps[0].config["scale"], steps[0].config["offset"]
            if isinstance(scale, int | float) and isinstance(offset, int | float) and scale > 0:
                return replace(usual, bgr=False, mean=(-offset / scale,) * 3, std=(1 / scale,) * 3)
        if [node.kind for node in steps] in ([], ["Preprocessing"]):
            return usual
        text = json.dumps([node.config for node in steps])
        is_preprocess_input = "preprocess_input" in text or "103.93" in text
        does_more = any(node.kind in _IMAGE_STEPS for node in steps)
        return usual if is_preprocess_input and not does_more else None


def _agreed(values: set[Any]) -> Any:
    """The one value that all layers have, None if there are no layers, else a text that matches no variant."""
    return " and ".join(sorted(map(str, values))) if len(values) > 1 else next(iter(values), None)
