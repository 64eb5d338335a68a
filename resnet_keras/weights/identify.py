"""From a file's contents to the network that they are.

Each fact is taken from the best source that the file has: what it records outright, then its graph, and last the habits
of the library that wrote it.
"""

import itertools
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.network.facts import OUR_WRITER, Facts, Status
from resnet_keras.network.layer_names import STEM_CONV, Position, depth_of, position_of
from resnet_keras.network.plain_layers import NotPlainError
from resnet_keras.network.variants import OUTPUT_STRIDES, VARIANTS, Traits
from resnet_keras.utils.bundled import is_imagenet_top
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import LARGEST_SIDE, Pixels
from resnet_keras.weights.feeding import front_in, pixels_in
from resnet_keras.weights.formats.contents import Contents
from resnet_keras.weights.refusals import refuse_gaps, refuse_other_networks
from resnet_keras.weights.tops import Top, top_of
from resnet_keras.weights.writers import WRITERS, Writer


class WeightFile:
    """An open weight file, and what it tells of the network that wrote it.

    Attributes:
        source: the preset or path, as the user gave it.
        path: the file that was read.
        contents: its layers and tensors.
        naming: the library whose layer names it has.
        backbone: the name of its layer at each position of the ResNet.
        others: the names of its other weighted layers.
        head_layers: those of them that are not known to stand in front of its stem.
        graph: its graph, which is empty in a file of weights alone.
        facts: what it records outright.
        likely_writer: the library whose habits it shows.
        writer: the name of the library that wrote it.
        possible_traits: those of each graph that it may have been trained in, the usual one first.
        input_size: the height and width of its input, where those were fixed.
        front: the layers in front of its stem.
        pixels: what its stem was fed, or None where we cannot tell.
        top: its classifier, if we can rebuild it.
        top_obstacle: otherwise, why we cannot.
        sampling: how its RoI head sampled the feature map, if it has one and that is known.
        foreign_layer: the description of a layer in its backbone that ResNet has not.
        output_stride: 32, 16 or 8, or None if its strides fit none of these.
    """

    def __init__(self, source: str, path: Path, contents: Contents, naming: str) -> None:
        self.source, self.path, self.contents, self.naming = source, path, contents, naming
        self.backbone = {position: name for name in contents.layers if (position := position_of(name, naming))}
        self.others = [name for name in contents.layers if not position_of(name, naming)]
        refuse_other_networks(self.backbone, self.others, naming)
        refuse_gaps(self.backbone, contents, naming)

        self.graph = LayerGraph(contents.nodes, contents.outputs, contents.keras_version)
        self.head_layers = self._head_layers()
        self.facts = _facts_in_graph(self.graph).updated(contents.facts)
        self.likely_writer = self._find_writer()
        self.writer = str(self.facts.writer or self.likely_writer.name)
        self.possible_traits = self._possible_traits()
        self.input_size = self._input_size()
        self.front = front_in(self)
        self.pixels, _ = pixels_in(self)
        self.top, self.top_obstacle = self._top_or_obstacle()
        self.sampling = self._sampling()
        foreign = self.graph.foreign_layer() if self.has_graph else None
        self.foreign_layer = foreign.description if foreign else self.facts.foreign_layer
        self.output_stride = self._output_stride()

    def shape(self, position: Position) -> tuple[int, ...]:
        """The shape of the kernel, or of gamma, at a position."""
        return self.contents.layers[self.backbone[position]][0].shape

    @property
    def has_graph(self) -> bool:
        return bool(self.graph.positions)

    @property
    def is_ours(self) -> bool:
        """Whether the network was built by this package, in whichever container it was saved."""
        return self.writer == OUR_WRITER

    @property
    def variants(self) -> list[str]:
        """The variants that the file may be, the usual one first."""
        return [variant for traits in self.possible_traits for variant in traits.variants()]

    @property
    def depth(self) -> int | None:
        return depth_of(self.backbone)

    @property
    def part(self) -> str | None:
        return self.contents.part

    @property
    def feature_channels(self) -> int:
        """Those of its last feature map."""
        return self.shape(max(self.backbone))[-1]

    @property
    def channels(self) -> int:
        """Those of the model's input. A gray input is spread over the three that the stem then has."""
        if self.facts.channels == 1:
            return 1
        return self.shape(STEM_CONV)[2] if STEM_CONV in self.backbone else 3

    @cached_property
    def has_bias(self) -> bool:
        convs = (name for position, name in self.backbone.items() if not position.norm)
        return any(len(self.contents.layers[name]) > 1 for name in convs)

    @property
    def is_detector(self) -> bool:
        return self.likely_writer.detector or any(re.match("rpn|roi_|dense_class", name) for name in self.others)

    @property
    def has_classifier(self) -> bool:
        """Whether there is a classification head, even one that we cannot rebuild."""
        has_dense_layer = any(len(self.contents.layers[name][0].shape) == 2 for name in self.head_layers)
        return has_dense_layer and not self.is_detector

    @property
    def has_own_head(self) -> bool:
        """Whether someone has trained a head on it that is neither ImageNet's nor a detector's."""
        heads = [(name, self.contents.layers[name][0].shape[-1:]) for name in self.head_layers]
        return not self.is_detector and not all(shape and is_imagenet_top(name, *shape) for name, shape in heads)

    @property
    def variant_status(self) -> Status:
        if self.facts.traits or self.facts.variant or self.has_graph:
            return Status.RECORDED
        return Status.MISSING if len(self.possible_traits) > 1 else Status.ASSUMED

    @property
    def stride_status(self) -> Status:
        """PyTorch's segmentation models and detectors often dilate their backbone, unless a pyramid reads it."""
        if self.facts.output_stride or self.has_graph:
            return Status.RECORDED
        has_own_convs = any(len(self.contents.layers[name][0].shape) == 4 for name in self.others)
        has_pyramid = any(re.search("fpn|lateral", name) for name in self.others)
        return Status.MISSING if self.contents.is_from_pytorch and has_own_convs and not has_pyramid else Status.ASSUMED

    def names_before_backbone(self) -> list[str]:
        """The listed layers that may have run before the ResNet. Unless the file has them in order, those are all."""
        return self._names_outside(self.contents.names)

    def names_after_backbone(self) -> list[str]:
        """Likewise, those that may have run after it."""
        return self._names_outside(self.contents.names[::-1])

    def outer_layer(self, pattern: str, neighbours: list[str]) -> str | None:
        """A layer with such a name that surely is no part of the ResNet, since that is nested.

        Args:
            pattern: for the start of the name.
            neighbours: the names before the backbone, or those after it.
        """
        names = neighbours if self.contents.is_nested else self.contents.outer_names
        return next((name for name in names if re.match(pattern, name)), None)

    def _names_outside(self, names: list[str]) -> list[str]:
        if not self.contents.lists_in_order:
            return names
        return list(itertools.takewhile(lambda name: not position_of(name, self.naming), names))

    def _head_layers(self) -> list[str]:
        if self.has_graph:
            in_front = {node.name for node in self.graph.steps_before()}
            return [name for name in self.others if name not in in_front]
        return [name for name in self.others if not re.fullmatch(r"normalization(_\d+)?", name)]

    def _find_writer(self) -> Writer:
        """The first row of `WRITERS` whose signs the file all shows."""
        habits = {
            "<no bias>": not self.has_bias,
            "<nested>": self.contents.is_nested,
            "<unnamed>": self.contents.is_unnamed,
            "<Keras 2.2 on>": self.graph.keras_version >= (2, 2),
        }
        signs = {sign for sign, is_shown in habits.items() if is_shown}
        signs |= {*self.contents.names, *(node.name for node in self.graph.nodes)}
        return next(row for row in WRITERS if row.naming == self.naming and signs.issuperset(row.signs))

    def _possible_traits(self) -> list[Traits]:
        if self.facts.traits:
            return [self.facts.traits]
        if self.has_graph:
            return [self.graph.traits()]
        variants = [self.facts.variant] if self.facts.variant else self.likely_writer.variants
        fitting = [VARIANTS[name] for name in variants if VARIANTS[name].conv_bias == self.has_bias]
        if not fitting:
            raise WeightsError(f"its convs {'have' if self.has_bias else 'lack'} biases, unlike {self.writer}'s")
        return fitting

    def _input_size(self) -> tuple[int, int] | None:
        if self.has_graph:
            return self.graph.input_size()
        size = self.facts.input_size
        return size if size and max(size) <= LARGEST_SIDE else None

    def _output_stride(self) -> int | None:
        if self.has_graph:
            return self.graph.output_stride()
        recorded = self.facts.output_stride or 32
        return int(recorded) if recorded in OUTPUT_STRIDES else None

    def _top_or_obstacle(self) -> tuple[Top | None, str]:
        try:
            return (top_of(self), "") if self.has_classifier else (None, "it is no classifier")
        except NotPlainError as error:
            return None, str(error)

    def _sampling(self) -> str | None:
        if not any(name.startswith("dense_class_") for name in self.others):
            return None
        if self.facts.sampling or self.is_ours:
            return self.facts.sampling
        if self.likely_writer.name == "bubbliiiing":
            return "crop_and_resize"
        # keras-frcnn's sampling is that of the TensorFlow under it. Keras 2.3 ran on both, and tf.keras called
        # itself 2.2.4-tf from TensorFlow 1.13 to 2.1.
        version, on_both = self.graph.keras_version, (2, 2) if self.contents.keras_version.endswith("-tf") else (2, 3)
        if not version or version == on_both:
            return None
        return "tf1" if version < on_both else "tf2"


def _facts_in_graph(graph: LayerGraph) -> Facts:
    """What our own layers wrote into a file's config. The Preprocessing layer's pixels win over the card's."""
    facts = Facts()
    if card := graph.of_kind("Card"):
        facts = Facts.from_json(card.config["note"])
    if preprocessing := graph.of_kind("Preprocessing"):
        given = preprocessing.config.get("given")
        facts = replace(facts, pixels=Pixels(**preprocessing.config["weights"]), given=given and Pixels(**given))
    if roi_pool := graph.of_kind("RoiPoolingConv"):
        facts = replace(facts, sampling=roi_pool.config.get("sampling"))
    return facts
