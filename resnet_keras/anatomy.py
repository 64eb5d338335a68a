"""Facts read off a network's graph, whether a live model's or one described in a file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from resnet_keras.naming import STEM_CONV, STEM_NORM, Place, naming_of, place_of
from resnet_keras.variants import LARGEST_SIDE, OUTPUT_STRIDES, Pixels, Traits

# Layers that change nothing at inference.
PASSIVE = {"Card", "Dropout", "Functional", "Identity", "InputLayer", "Model", "Sequential", "SpatialDropout2D"}
_BACKBONE = PASSIVE | {"Activation", "Add", "Conv2D", "Convolution2D", "MaxPooling2D", "Merge", "ReLU"}
_IMAGE_STEPS = {"CenterCrop", "Normalization", "Preprocessing", "Rescaling", "Resizing"}
_AVERAGES = {"AveragePooling2D", "GlobalAveragePooling2D"}
_SETTINGS = (
    "batch_shape",
    "dilation_rate",
    "epsilon",
    "offset",
    "padding",
    "sampling",
    "scale",
    "step",
    "strides",
    "use_bias",
)


@dataclass(eq=False)
class Node:
    name: str
    kind: str  # the layer's class
    config: dict[str, Any]
    inputs: list["Node"] = field(default_factory=list, repr=False)

    @classmethod
    def of_layer(cls, layer: Any, name: str) -> "Node":
        """A live layer, with the settings that a stored config would show."""
        config = {key: getattr(layer, key) for key in _SETTINGS if hasattr(layer, key)}
        for key in ("activation", "function"):
            if hasattr(layer, key):
                config[key] = getattr(getattr(layer, key), "__name__", "other")
        return cls(name, type(layer).__name__, config)

    @property
    def only_trains(self) -> bool:
        """Whether this is dropout or augmentation, which does nothing at inference. RandomCrop still crops."""
        return self.kind.endswith("Dropout") or (self.kind.startswith("Random") and self.kind != "RandomCrop")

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
    def dilation(self) -> int:
        return int(self.config.get("dilation_rate", (1, 1))[0])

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

    def output_stride(self) -> int | None:
        """32, or 16 or 8 where the last stages are dilated. None if the strides and dilation fit none of these."""
        strided_unit = 2 if self.traits().stride_on == "3x3" else 1
        bottleneck = any(place.unit == 3 for place in self.places)
        roi_pool = self.of_kind("RoiPoolingConv")

        def fits(place: Place, conv: Node, output_stride: int) -> bool:
            # A conv's dilation makes up for the strides that were left out before it.
            usual_before, usual_after = max(2 ** (place.stage - 1), 4), 2**place.stage
            before, after = min(usual_before, output_stride), min(usual_after, output_stride)
            reads_stage_input = place.block == 0 and place.unit <= strided_unit
            dilation = usual_before // before if reads_stage_input else usual_after // after
            stride = after // before if place.block == 0 and place.unit in (0, strided_unit) else 1
            if roi_pool and place.stage == 5:
                stride = max(stride // roi_pool.config.get("step", 1), 1)  # The sampler may have taken it over.
            is_3x3 = place.unit == 2 or (place.unit == 1 and not bottleneck)
            return conv.stride == stride and (conv.dilation == dilation or not is_3x3)

        convs = [(place, node) for place, node in self.places.items() if place.stage > 1 and not place.norm]
        return next((s for s in OUTPUT_STRIDES if all(fits(place, conv, s) for place, conv in convs)), None)

    def input_size(self) -> tuple[int, int] | None:
        """The height and width of the images that reach the stem, where the model's input fixes them."""
        if STEM_CONV not in self.places:
            return None
        if any(re.search("Crop|Resiz|UpSampling", step.kind) for step in self.steps_before()):
            return None
        for node in (*self.places[STEM_CONV].upstream(), self.nodes[0]):
            shape = node.config.get("batch_shape") or node.config.get("batch_input_shape") or []
            # In a channels-first graph, the 3 colours stand in the place of the height.
            if len(shape) == 4 and all(side and 3 < side <= LARGEST_SIDE for side in shape[1:3]):
                return tuple(shape[1:3])
        return None

    def steps_before(self) -> list[Node]:
        """What changes the images on their way to the stem, nearest first."""
        before = self.places[STEM_CONV].upstream() if STEM_CONV in self.places else ()
        return [node for node in before if node.kind not in PASSIVE | {"ZeroPadding2D"} and not node.only_trains]

    def steps_after(self) -> list[Node]:
        """What works on the backbone's feature maps, or beside them."""
        last = self.places[max(self.places)]
        for _ in ("add", "relu"):
            last = next((reader for reader in self.nodes if last in reader.inputs), last)
        backbone = {last, *last.upstream()}
        return [node for node in self.nodes if node not in backbone and node.kind not in PASSIVE]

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
        steps = self.steps_before()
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
