"""From a file's contents to the network that they are.

Each fact is taken from the best source that the file has: what it records outright, then its graph, and last the habits
of the library that wrote it.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from resnet_keras.graph.layer_graph import LayerGraph
from resnet_keras.network.facts import OUR_WRITER, Facts
from resnet_keras.network.layer_names import STEM_CONV, Position, depth_of, position_of
from resnet_keras.network.variants import OUTPUT_STRIDES, VARIANTS, Traits
from resnet_keras.utils.bundled import default_labels
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import LARGEST_SIDE, PIXELS, Pixels
from resnet_keras.weights.formats.contents import Contents
from resnet_keras.weights.refusals import refuse_gaps, refuse_other_networks
from resnet_keras.weights.writers import WRITERS, Writer


@dataclass(frozen=True)
class Top:
    """A head that we can rebuild: an average pool, then one dense layer."""

    name: str
    classes: int
    activation: str | None  # where the file records it
    labels: list[str] | None


class WeightFile:
    """An open weight file, and what it tells of the network that wrote it.

    Attributes:
        source: the preset or path, as the user gave it.
        path: the file that was read.
        contents: its layers and tensors.
        naming: the library whose layer names it has.
        backbone: the name of its layer at each position of the ResNet.
        others: the names of its other weighted layers.
        graph: its graph, which is empty in a file of weights alone.
        facts: what it records outright.
        writer: the name of the library that wrote it.
        possible_traits: those of each graph that it may have been trained in, the usual one first.
        input_size: the height and width of its input, where those were fixed.
        pixels: what its stem was fed, or None where we cannot tell.
        top: its classifier, if we can rebuild it.
        sampling: how its RoI head sampled the feature map, if it has one and that is known.
        foreign_layer: a layer in its backbone that ResNet has not.
        output_stride: 32, 16 or 8, or None if its strides fit none of these.
    """

    def __init__(self, source: str, path: Path, contents: Contents, naming: str) -> None:
        self.source, self.path, self.contents, self.naming = source, path, contents, naming
        self.backbone = {position: name for name in contents.layers if (position := position_of(name, naming))}
        self.others = [name for name in contents.layers if not position_of(name, naming)]
        refuse_other_networks(self.backbone, self.others, naming)
        refuse_gaps(self.backbone, contents, naming)

        self.graph = LayerGraph(contents.nodes)
        self.facts = _facts_in_graph(self.graph).updated(contents.facts)
        self._likely_writer = self._find_writer()
        self.writer = str(self.facts.writer or self._likely_writer.name)
        self.possible_traits = self._possible_traits()
        self.input_size = self._input_size()
        self.pixels = self._pixels()
        self.top = self._top()
        self.sampling = self._sampling()
        self.foreign_layer = self.graph.foreign_layer() if self.has_graph else None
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
        return self._likely_writer.detector or any(re.match("rpn|roi_|dense_class", name) for name in self.others)

    @property
    def has_classifier(self) -> bool:
        """Whether there is a classification head, even one that we cannot rebuild."""
        has_dense_layer = any(len(self.contents.layers[name][0].shape) == 2 for name in self.others)
        return has_dense_layer and not self.is_detector

    def _has_layer(self, pattern: str) -> bool:
        return any(re.match(pattern, name) for name in self.contents.names)

    def _keras_version(self) -> tuple[int, ...]:
        """The major and minor version, or () if the file names none."""
        return tuple(map(int, re.findall(r"\d+", self.contents.keras_version)[:2]))

    def _find_writer(self) -> Writer:
        """The first row of `WRITERS` whose signs the file all shows."""
        habits = {
            "<no bias>": not self.has_bias,
            "<nested>": self.contents.is_nested,
            "<unnamed>": self.contents.is_unnamed,
            "<Keras 2.2 on>": self._keras_version() >= (2, 2),
        }
        signs = {sign for sign, is_shown in habits.items() if is_shown}
        signs |= self.contents.names | {node.name for node in self.graph.nodes}
        return next(row for row in WRITERS if row.naming == self.naming and signs.issuperset(row.signs))

    def _possible_traits(self) -> list[Traits]:
        if self.facts.traits:
            return [self.facts.traits]
        if self.has_graph:
            return [self.graph.traits()]
        variants = [self.facts.variant] if self.facts.variant else self._likely_writer.variants
        fitting = [VARIANTS[name] for name in variants if VARIANTS[name].conv_bias == self.has_bias]
        if not fitting:
            raise WeightsError(f"its convs {'have' if self.has_bias else 'lack'} biases, unlike {self.writer}'s")
        return fitting

    def _input_size(self) -> tuple[int, int] | None:
        if self.has_graph:
            return self.graph.input_size()
        size = self.facts.input_size
        return size if size and max(size) <= LARGEST_SIDE else None

    def _pixels(self) -> Pixels | None:
        # We always record the pixels that we know, so in our own files their absence means that they were unknown.
        usual = self.facts.pixels or (None if self.is_ours else PIXELS[self._likely_writer.pixels])
        # Without a graph, the name of such a layer shows that there was a step, but not what it did.
        # Detectors have Lambda layers for other ends.
        has_unseen_step = not self.graph.nodes and self._has_layer("rescaling|normalization|lambda")
        if usual is None or (has_unseen_step and not self._likely_writer.detector):
            return None
        pixels = self.graph.pixels(usual)
        return replace(pixels, size=self.input_size) if pixels and self.input_size else pixels

    def _output_stride(self) -> int | None:
        if self.has_graph:
            return self.graph.output_stride()
        recorded = self.facts.output_stride or 32
        return int(recorded) if recorded in OUTPUT_STRIDES else None

    def _top(self) -> Top | None:
        if not self.has_classifier or len(self.others) != 1 or not (found := self._name_and_activation_of_top()):
            return None
        name, activation = found
        # A dotted name is a part of some PyTorch module, whose weightless parts we cannot see. Those of a numbered
        # `fc` or `classifier` are taken to be dropout or flattening.
        if not re.fullmatch(r"[^.]*|(fc|classifier)\.\d", name):
            return None
        inputs, classes = self.contents.layers[name][0].shape
        if inputs != self.shape(max(self.backbone))[0]:
            return None
        labels = (self.facts.labels or {}).get(name) or self.facts.label_names
        if labels and len(labels) == classes:
            return Top(name, classes, activation, list(map(str, labels)))
        return Top(name, classes, activation, default_labels(name, classes))

    def _name_and_activation_of_top(self) -> tuple[str, str | None] | None:
        is_our_h5 = self.facts.traits is not None
        if is_our_h5:
            return self.facts.top
        if self.has_graph:
            return self.graph.top()
        may_pool_otherwise = self._has_layer("global_?max|max_pool$|lambda")
        return None if may_pool_otherwise else (self.others[0], None)

    def _sampling(self) -> str | None:
        if not any(name.startswith("dense_class_") for name in self.others):
            return None
        if self.facts.sampling or self.is_ours:
            return self.facts.sampling
        if self._likely_writer.name == "bubbliiiing":
            return "crop_and_resize"
        # keras-frcnn's sampling is that of the TensorFlow under it. Keras 2.3 ran on both, and tf.keras called
        # itself 2.2.4-tf from TensorFlow 1.13 to 2.1.
        version, on_both = self._keras_version(), (2, 2) if self.contents.keras_version.endswith("-tf") else (2, 3)
        if not version or version == on_both:
            return None
        return "tf1" if version < on_both else "tf2"


def _facts_in_graph(graph: LayerGraph) -> Facts:
    """What our own layers wrote into a file's config. The Preprocessing layer's pixels win over the card's."""
    facts = Facts()
    if card := graph.of_kind("Card"):
        facts = Facts.from_json(card.config["note"])
    if preprocessing := graph.of_kind("Preprocessing"):
        facts = replace(facts, pixels=Pixels(**preprocessing.config["weights"]))
    if roi_pool := graph.of_kind("RoiPoolingConv"):
        facts = replace(facts, sampling=roi_pool.config.get("sampling"))
    return facts
