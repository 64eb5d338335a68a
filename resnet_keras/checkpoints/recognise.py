"""From a file's contents to the network that they are."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from resnet_keras.anatomy import Anatomy
from resnet_keras.checkpoints.contents import Contents, Tensor
from resnet_keras.checkpoints.writers import RELATIVES, WRITERS, Writer
from resnet_keras.errors import WeightsError
from resnet_keras.naming import INSIDE_A_BLOCK, STEM_CONV, Place, block_counts, name_of, place_of
from resnet_keras.presets import default_labels
from resnet_keras.variants import DEPTHS, LARGEST_SIDE, OUTPUT_STRIDES, PIXELS, VARIANTS, Pixels, Traits


@dataclass(frozen=True)
class Top:
    """A head that we can rebuild: average pool, then one dense layer."""

    name: str
    classes: int
    activation: str | None  # where the file records it
    labels: list[str] | None


class Checkpoint:
    """An open weight file, and what it tells of the network that wrote it."""

    def __init__(self, source: str, path: Path, contents: Contents, naming: str) -> None:
        self.source, self.path, self.contents, self.naming = source, path, contents, naming
        self.backbone = {place: name for name in contents.layers if (place := place_of(name, naming))}
        self.others = [name for name in contents.layers if not place_of(name, naming)]
        self._refuse_relatives()
        self._refuse_gaps()

        self.anatomy = Anatomy(contents.nodes)
        self._notes = _notes(contents)
        self._writer = self._find_writer()
        self.writer = str(self._notes.get("writer", self._writer.name))
        self.graphs = self._graphs()
        self.input_size = self._input_size()
        self.pixels = self._pixels()
        self.top = self._top()
        self.sampling = self._sampling()
        self.foreign_layer = self.anatomy.foreign_layer() if self.anatomy.places else None
        self.output_stride = self._output_stride()
        stem_channels = self.shape(STEM_CONV)[2] if STEM_CONV in self.backbone else 3
        self.channels = 1 if self._notes.get("channels") == 1 else stem_channels

    def tensors(self, place: Place) -> list[Tensor]:
        return self.contents.layers[self.backbone[place]]

    def shape(self, place: Place) -> tuple[int, ...]:
        return self.tensors(place)[0].shape

    @property
    def variants(self) -> list[str]:
        """The variants that the file may be, the usual one first."""
        return [variant for traits in self.graphs for variant in traits.variants()]

    @property
    def depth(self) -> int | None:
        return depth_of(list(self.backbone))

    @property
    def is_detector(self) -> bool:
        return self._writer.detector or any(re.match(r"rpn|roi_|dense_class", name) for name in self.others)

    @property
    def has_classifier(self) -> bool:
        """Whether there is a classification head, be it one that we cannot rebuild."""
        return not self.is_detector and any(len(self.contents.layers[name][0].shape) == 2 for name in self.others)

    def _refuse_relatives(self) -> None:
        for pattern, network in RELATIVES.items():
            if name := next(filter(re.compile(pattern).search, self.others), None):
                raise WeightsError(f"it holds {network} (see its layer {name}), which we cannot run")
        if not any(place.stage > 1 for place in self.backbone):
            found = ", ".join(list(self.contents.layers)[:4]) or "none"
            raise WeightsError(f"it holds no ResNet that we know (weighted layers: {found})")
        if any(place_of(name.rstrip("'"), self.naming) for name in self.others):
            raise WeightsError("it holds more than one ResNet: save each on its own")
        if name := next(filter(INSIDE_A_BLOCK.match, self.others), None):
            raise WeightsError(f"its blocks have a layer that ResNet has not: {name}")

    def _refuse_gaps(self) -> None:
        units = range(1, 4 if any(place.unit == 3 for place in self.backbone) else 3)
        for stage, count in block_counts(self.backbone).items():
            convs = [Place(stage, block, unit, False) for block in range(count) for unit in units]
            for conv in [STEM_CONV] if stage == 1 else convs:
                for place in (conv, conv._replace(norm=True)):
                    if place not in self.backbone:
                        raise WeightsError(f"the weights of {name_of(place, self.naming)} are missing")
        for place, name in self.backbone.items():
            if len(self.shape(place)) != (1 if place.norm else 4):
                raise WeightsError(f"{name} has a missing tensor or a wrong shape: it starts with {self.shape(place)}")
        middles = [self.shape(place) for place in self.backbone if place.unit == 2 and not place.norm]
        if len(units) == 3 and all(shape[2] != shape[3] for shape in middles):
            raise WeightsError("it holds ResNeXt (grouped 3x3 convs), which we cannot run")

    def _has_layer(self, pattern: str) -> bool:
        return any(re.match(pattern, name) for name in self.contents.names)

    @cached_property
    def has_bias(self) -> bool:
        return any(len(self.tensors(place)) > 1 for place in self.backbone if not place.norm)

    def _keras_version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self._notes.get("keras_version", ""))[:2]))

    def _signs(self) -> set[str]:
        signs = {
            "<no bias>": not self.has_bias,
            "<nested>": self._notes.get("nested"),
            "<unnamed>": self._notes.get("unnamed"),
            "<Keras 2.2 on>": self._keras_version() >= (2, 2),
        }
        return self.contents.names | {node.name for node in self.contents.nodes} | {s for s in signs if signs[s]}

    def _find_writer(self) -> Writer:
        signs = self._signs()
        return next(row for row in WRITERS if row.naming == self.naming and signs.issuperset(row.signs))

    def _graphs(self) -> list[Traits]:
        if "traits" in self._notes:
            return [Traits(**self._notes["traits"])]
        if self.anatomy.places:
            return [self.anatomy.traits()]
        names = [self._notes["variant"]] if "variant" in self._notes else self._writer.variants
        graphs = [VARIANTS[name] for name in names if VARIANTS[name].conv_bias == self.has_bias]
        if not graphs:
            raise WeightsError(f"its convs {'have' if self.has_bias else 'lack'} biases, unlike {self.writer}'s")
        return graphs

    def _pixels(self) -> Pixels | None:
        if "pixels" in self._notes or self.writer == "resnet_keras":
            usual = self._notes.get("pixels") and Pixels(**self._notes["pixels"])
        else:
            usual = PIXELS[self._writer.pixels]
        unseen_steps = not self.contents.nodes and self._has_layer("rescaling|normalization|lambda")
        pixels = self.anatomy.pixels(usual) if usual and (self._writer.detector or not unseen_steps) else None
        return replace(pixels, size=self.input_size) if pixels and self.input_size else pixels

    def _input_size(self) -> tuple[int, int] | None:
        if self.anatomy.places:
            return self.anatomy.input_size()
        size = self._notes.get("input_size")
        return (int(size[0]), int(size[1])) if size and max(size) <= LARGEST_SIDE else None

    def _output_stride(self) -> int | None:
        """The graph tells. A file without one has a note of what its graph told, or else is taken to be undilated."""
        if self.anatomy.places:
            return self.anatomy.output_stride()
        noted = self._notes.get("output_stride") or 32
        return noted if noted in OUTPUT_STRIDES else None

    def _top(self) -> Top | None:
        found: Any = None
        if not self.has_classifier or len(self.others) != 1:
            return None
        if "top" in self._notes:
            found = self._notes["top"]
        elif self.anatomy.places:
            found = self.anatomy.top()
        elif not self._has_layer("global_?max|max_pool$|lambda"):
            found = self.others[0], None
        if not found or not re.fullmatch(r"[^.]*|(fc|classifier)\.\d", name := found[0]):
            return None
        channels, classes = self.contents.layers[name][0].shape
        if channels != self.shape(max(self.backbone))[0]:
            return None
        labels = (self._notes.get("labels") or {}).get(name) or self._notes.get("label_names")
        labels = list(map(str, labels)) if labels and len(labels) == classes else default_labels(name, classes)
        return Top(name, classes, found[1], labels)

    def _sampling(self) -> str | None:
        """How the file's RoI head sampled the feature map, if it has one and that is known."""
        if not any(name.startswith("dense_class_") for name in self.others):
            return None
        if "sampling" in self._notes or self.writer == "resnet_keras":
            return self._notes.get("sampling")
        if self._writer.name == "bubbliiiing":
            return "crop_and_resize"
        if not self._keras_version():
            return None
        if self._notes["keras_version"].endswith("-tf") or self._keras_version() >= (2, 4):
            return "tf2"
        return "tf1" if self._keras_version() < (2, 3) else None


def depth_of(places: list[Place]) -> int | None:
    """The standard depth whose stages these are. Stages may be left out."""
    counts = block_counts(place for place in places if place.stage > 1)
    bottleneck = any(place.unit == 3 for place in places)
    for depth, row in DEPTHS.items():
        if row.bottleneck == bottleneck and all(row.blocks[stage - 2] == n for stage, n in counts.items()):
            return depth
    return None


def _notes(contents: Contents) -> dict[str, Any]:
    """What the file says outright, together with what our own layers wrote into its config."""
    notes: dict[str, Any] = {}
    for node in sorted(contents.nodes, key=lambda node: node.kind == "Preprocessing"):
        if node.kind == "Card":
            notes |= node.config["note"]
        elif node.kind == "Preprocessing":
            notes["pixels"] = node.config["weights"]
        elif node.kind == "RoiPoolingConv" and "sampling" in node.config:
            notes["sampling"] = node.config["sampling"]
    return notes | contents.notes
