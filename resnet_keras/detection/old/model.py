"""The detector that an old checkpoint becomes."""

from dataclasses import asdict
from functools import partial
from typing import Any

import keras
from keras import ops

from resnet_keras import frcnn
from resnet_keras.detection.detector import Detector, Found, Portable, checksum_of
from resnet_keras.detection.old import decoding
from resnet_keras.detection.old.projects import PROJECTS, Choices
from resnet_keras.detection.resizing.unpadded import UnpaddedResizing
from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import Input, Program
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.models import resnet
from resnet_keras.network.base import Tensor, serializable
from resnet_keras.network.facts import Facts
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import one_of
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.pixels import Pixels
from resnet_keras.weights.save import save_with_facts


@serializable
class OldDetector(Detector):
    """A network of keras-frcnn or bubbliiiing's project, with all that its test script does. `load` gives one.

    Args:
        project: "keras-frcnn" or "bubbliiiing".
        choices: the fields of `Choices`: the classes, image size, anchors and scalings of its training.
        variant: which library's graph the backbone has.
        depth: the backbone's.
        sampling: how the head samples RoIs.
        pixels: the fields of `Pixels`: what the stem is fed.
        name: the model's name.
    """

    takes_batches = False  # The RoIs of one image are a large batch already.

    def __init__(
        self,
        project: str,
        choices: dict[str, Any],
        variant: str,
        depth: int,
        sampling: str,
        pixels: dict[str, Any],
        name: str = "old_detector",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.project = one_of("project", project, PROJECTS)
        self._habits, self._choices, self._pixels = PROJECTS[project], Choices(**choices), Pixels(**pixels)
        self._nn = frcnn.Network(variant, depth, sampling)
        self.min_score = self._habits.min_score

        backbone, rois = resnet(depth, None, variant, outputs="C4"), keras.Input((None, 4), name="rois")
        scores, deltas, features = self._nn.rpn(backbone.output, len(self._choices.anchors))
        verdicts = self._nn.classifier(features, rois, None, len(self.classes) + 1)
        # This attribute's name is a key in the stored weights, so it must not change.
        self.network = keras.Model([backbone.input, rois], [scores, deltas, *verdicts], name="network")
        self.restore_pixels()
        self._programs = FrozenCache()
        self.jit_compile = False  # Images are not padded, so XLA would compile anew for each shape.
        self.built = True

    def restore_pixels(self) -> None:
        """Loading weights brings the pixels that their project usually feeds. This puts the run's own back."""
        ModelGraph(self.network).adopt(Facts(pixels=self._pixels))

    @property
    def classes(self) -> list[str]:
        """The names of the classes, without background."""
        return list(self._choices.classes)

    @property
    def size(self) -> int:
        """The short side that images are resized to."""
        return self._choices.size

    @property
    def resizing(self) -> UnpaddedResizing:
        """How images are brought to that size."""
        return UnpaddedResizing(self.size, self._habits.cubic, floors_boxes=self._habits.in_whole_cells)

    def get_config(self) -> dict[str, Any]:
        stored = {"choices": asdict(self._choices), "pixels": asdict(self._pixels)}
        return {"project": self.project, **stored, **asdict(self._nn), "name": self.name}

    def save(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        """Write the whole detector, with its settings, to one file that `load` opens.

        Args:
            filepath: ends in `.keras`, `.h5` or `.hdf5`. An h5 keeps the project's layer names.
            *args: those of `keras.Model.save`.
            **kwargs: those of `keras.Model.save`.
        """
        if str(filepath).endswith((".h5", ".hdf5")):
            save_with_facts(self.network, filepath, Facts(detector=self.get_config()))
        else:
            super().save(filepath, *args, **kwargs)

    def program(self, precision: str) -> Program:
        """The program that `detect` runs. It is kept for as long as it stays right.

        Args:
            precision: "float32", "bfloat16" or "float16".
        """
        xla = hardware.uses_xla(self.jit_compile)
        is_for_cpu = not (xla or hardware.gpus())

        def build() -> Program:
            proposer, head = self._frozen_halves(precision, roi_heads=is_for_cpu)

            def find(images: Tensor, sizes: Tensor) -> Found:
                if is_for_cpu:  # With one image, TensorFlow knows the head's shapes, and fuses shortcuts with convs.
                    images, sizes = ops.expand_dims(images[0], 0), ops.expand_dims(sizes[0], 0)
                return self._find(proposer, head, images, sizes)

            inputs = [Input((None, None, None, 3), "uint8"), Input((None, 2), "float32")]
            return Program(find, inputs, xla, exact=precision == "float32")

        return self._programs.get(self.network, (precision, xla), build)

    def portable(self) -> Portable:
        """The same in operations that other runtimes have, for an export."""
        halves = self._frozen_halves("float32", roi_heads=False)
        return Portable(halves, partial(self._find, *halves))

    def _frozen_halves(self, precision: str, roi_heads: bool) -> list[FrozenModel]:
        """The parts before and after the choice of proposals."""
        (image, rois), (scores, deltas, *verdicts) = self.network.inputs, self.network.outputs
        features = self.network.get_layer("rpn_conv1").input
        return [
            FrozenModel(keras.Model(image, [scores, deltas, features]), precision),
            FrozenModel(keras.Model([features, rois], verdicts), precision, roi_heads=roi_heads),
        ]

    def _find(self, proposer: FrozenModel, head: FrozenModel, images: Tensor, sizes: Tensor) -> Found:
        habits, choices = self._habits, self._choices
        scores, deltas, features = proposer(ops.cast(images, "float32"))
        proposals, is_real = decoding.propose(scores, deltas, sizes, habits, choices)
        probabilities, box_deltas = head(features, decoding.as_rois(proposals, sizes, habits))
        objects = decoding.select(proposals, is_real, probabilities, box_deltas, habits, choices)
        return Found(*objects, proposals, checksum_of([scores, deltas, probabilities, box_deltas]))
