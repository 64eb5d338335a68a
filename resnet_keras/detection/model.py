"""Faster R-CNN on a light feature pyramid."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from resnet_keras.detection import aligning, canvas, feeding, network, proposals, targets
from resnet_keras.detection import anchors as anchor_ops
from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.anchors import LEVELS, Shapes
from resnet_keras.detection.choosing import NEVER
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.detector import Detector, Found
from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import Input, Program
from resnet_keras.fast.rewrite import POLICIES, rewrite
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.stages import Trainable, learning_stages
from resnet_keras.inference import preprocessing_of
from resnet_keras.models import resnet
from resnet_keras.network.base import Tensor, serializable
from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import depth_of
from resnet_keras.training.strategy import devices_in_step
from resnet_keras.utils import hardware
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.errors import one_of
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.keras_internals import is_for_xla

Maps = dict[str, Tensor]
# The box head's corrections are small, so it learns them enlarged.
_DELTA_SCALE = np.array([10, 10, 5, 5], np.float32)
_LOSSES = ("rpn_class", "rpn_box", "class", "box")


@dataclass(frozen=True)
class Settings:
    """The arguments that rebuild a detector. They are its config in a `.keras` file."""

    classes: list[str]
    anchors: Shapes
    size: int
    channels: int
    depth: int | None
    variant: str
    trainable: list[int]


@serializable
class FasterRCNN(Detector):
    """A detector to train with `fit(detector.batches(annotations))`, and to use with `detect(images)`.

    Args:
        classes: the names of the classes, without background.
        depth: the backbone's: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: the backbone's: "imagenet", a preset, a path, or None for random ones.
        trainable: True, False, or the backbone's stages that learn.
        variant: which library's graph the backbone has, where the weights do not tell.
        anchors: their (width, height) in pixels of the resized image. None: a general set. See `fit_to`.
        size: the short side that images are resized to.
        channels: the width of the pyramid.
        precision: of the backbone in training. It is not saved.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). It is saved.
        name: the model's name.
    """

    def __init__(
        self,
        classes: Sequence[str],
        depth: int | None = None,
        weights: PathLike | None = "imagenet",
        trainable: Trainable = (3, 4, 5),
        *,
        variant: str | None = None,
        anchors: Shapes | None = None,
        size: int = 600,
        channels: int = 128,
        precision: str = "float32",
        value_range: Sequence[float] | None = None,
        name: str = "faster_rcnn",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        if isinstance(classes, str | int) or not len(classes) or len(set(classes)) != len(classes):
            raise ValueError(f"classes must be a list of different names, not {classes!r}")
        shapes = np.array(anchor_ops.DEFAULT if anchors is None else anchors, float)
        if shapes.ndim != 2 or shapes.shape[1] != 2 or not (shapes > 0).all() or not 32 <= size <= 4096:
            raise ValueError("anchors must be (width, height) pairs above zero, and size from 32 to 4096")
        stages = sorted(learning_stages(trainable))
        outputs = [f"C{level}" for level in LEVELS]
        # The pyramid needs each level at half the resolution of the last, however the weights were trained.
        backbone = resnet(depth, weights, variant, outputs=outputs, trainable=stages, output_stride=32)
        graph = ModelGraph(backbone)
        graph.adopt(Facts(pixels=preprocessing_of(graph).with_range(value_range)))
        self.settings = Settings(
            classes=list(map(str, classes)),
            anchors=shapes.tolist(),
            size=size,
            channels=channels,
            depth=depth_of(graph.positions),
            variant=graph.traits().variants()[0],
            trainable=stages,
        )

        # The names of these three attributes are keys in the stored weights, so they must not change.
        self.pyramid = network.pyramid(backbone, shapes.tolist(), channels)
        self.box_head = network.box_head(channels, len(classes))
        self.trackers = [keras.metrics.Mean(name=loss) for loss in _LOSSES]

        hardware.warn_if_slow(one_of("precision", precision, POLICIES))
        self._precision = precision
        # Keras would store any model that is an attribute, so the rewritten pyramid is kept inside a function.
        self._run_pyramid = partial(canvas.run_within, rewrite(self.pyramid, precision))
        self._programs = FrozenCache()
        self.built = True

    @property
    def classes(self) -> list[str]:
        """The names of the classes, without background."""
        return list(self.settings.classes)

    @property
    def anchors(self) -> Shapes:
        """The (width, height) of each anchor, in pixels of the resized image."""
        return list(self.settings.anchors)

    @property
    def size(self) -> int:
        """The short side that images are resized to."""
        return self.settings.size

    @property
    def value_range(self) -> Range | None:
        """The values of black and white in images that are not 8-bit, if the detector was trained with any."""
        return self.pyramid.get_layer("preprocessing").pixels.value_range

    def get_config(self) -> dict[str, Any]:
        return asdict(self.settings) | {"name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "FasterRCNN":
        return cls(**config, weights=None)

    def save(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        """Write the whole detector to a `.keras` file.

        Args:
            filepath: where to write.
            *args: those of `keras.Model.save`.
            **kwargs: those of `keras.Model.save`.
        """
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(f"a detector cannot be reopened from {filepath}: save it as a .keras file")
        super().save(filepath, *args, **kwargs)

    def copy(self) -> "FasterRCNN":
        """The same detector, without an optimiser and on one device."""
        twin = self.from_config(self.get_config())
        twin.set_weights(self.get_weights())
        ModelGraph(twin.pyramid).adopt(Facts(pixels=preprocessing_of(ModelGraph(self.pyramid))))
        return twin

    def batches(self, annotations: Annotations, batch_size: int = 2, seed: int = 0, *, mirror: bool = False) -> Any:
        """The data for `fit`: a `tf.data.Dataset`, or on JAX a `keras.utils.PyDataset`.

        Args:
            annotations: what `read_annotations` gives.
            batch_size: the images in a step.
            seed: for their order and their zoom.
            mirror: whether to mirror half of them. It ruins classes that differ as left does from right.
        """
        return feeding.training_batches(
            annotations, self.classes, self.size, batch_size, seed, mirror, self.value_range
        ).for_keras()

    def call(self, inputs: Maps) -> Maps:
        """The one backbone pass of a step, on the inputs that `batches` gives. For boxes, use `detect`."""
        return self._run_pyramid(inputs["image"], inputs["extent"])

    def compute_loss(self, x: Maps, y: Maps, y_pred: Maps, sample_weight: Any = None, training: bool = True) -> Tensor:
        """The loss for Keras's `fit`. `y` holds the true boxes, and `y_pred` the maps that `call` gave."""
        losses = self.losses_of(x, y, y_pred)
        for tracker in self.trackers:
            tracker.update_state(losses[tracker.name])
        return losses["loss"] / devices_in_step()

    def losses_of(self, inputs: Maps, truth: Maps, maps: Maps) -> dict[str, Tensor]:
        """The four losses of a batch, and their sum as "loss".

        Args:
            inputs: the first part of a batch, with the images.
            truth: its second part, with the true boxes.
            maps: what the model gives for those inputs.
        """
        truth, extents = targets.without_spare_rows(truth), inputs["extent"]
        anchors, rpn = self._anchors_and_rpn(maps, extents)
        for_anchors = targets.for_anchors(anchors, truth)
        sampled = for_anchors.sampled.of(rpn)

        # The true boxes are among the RoIs, so that the box head has objects to learn from at the start.
        proposed = proposals.propose(anchors, ops.stop_gradient(rpn), truth["size"])
        rois = ops.concatenate([proposed, truth["boxes"]], axis=1)
        for_rois = targets.for_rois(rois, truth)
        logits, deltas = self._classify(maps, for_rois.sampled.of(rois), extents, self._precision)

        losses = {
            "rpn_class": targets.objectness_loss(sampled[..., 0], for_anchors.labels),
            "rpn_box": targets.box_loss(sampled[..., 1:], for_anchors.deltas, for_anchors.labels),
            "class": targets.class_loss(logits, for_rois.labels),
            "box": targets.box_loss(deltas, for_rois.deltas * _DELTA_SCALE, for_rois.labels),
        }
        return {"loss": sum(losses.values())} | losses

    def find(
        self, pyramid: keras.Model, images: Tensor, sizes: Tensor, precision: str = "float32", portable: bool = False
    ) -> Found:
        """The way from pixels to boxes, on tensors.

        Args:
            pyramid: a rewritten form of this detector's.
            images: a batch on a canvas.
            sizes: (batch, 2): each image's width and height.
            precision: the one that `pyramid` was rewritten for.
            portable: whether to use only operations that other runtimes have.
        """
        extents = canvas.extents_in_graph(sizes)
        maps = canvas.run_within(pyramid, images, extents)
        rois = proposals.propose(*self._anchors_and_rpn(maps, extents), sizes)
        logits, deltas = self._classify(maps, rois, extents, precision, portable)
        boxes = box_ops.clip(box_ops.decode(deltas / _DELTA_SCALE, rois), sizes)
        scores = ops.where(box_ops.is_padding(rois)[..., None], NEVER, ops.softmax(logits)[..., 1:])
        checksum = sum(ops.sum(y, axis=tuple(range(1, len(y.shape)))) for y in (*maps.values(), logits, deltas))
        return Found(*proposals.select(boxes, scores), rois, checksum)

    def program(self, precision: str) -> Program:
        """The program that `detect` runs. It is kept for as long as it stays right.

        Args:
            precision: "float32", "bfloat16" or "float16".
        """
        inputs = [Input((None, None, None, 3), "uint8"), Input((None, 2), "float32")]
        xla = hardware.uses_xla(self.jit_compile)

        def build(find: Callable[..., Found]) -> Program:
            return Program(find, inputs, xla, self.weights, exact=precision == "float32")

        def on_live_weights() -> Program:
            return build(partial(self.find, rewrite(self.pyramid, precision), precision=precision))

        def on_frozen_weights() -> Program:
            frozen = FrozenModel(self.pyramid, precision)

            def find(images: Tensor, sizes: Tensor) -> Found:
                with frozen.scope():
                    return self.find(frozen.model, images, sizes, precision)

            return build(find)

        # XLA would take longer to compile each epoch's weights than to train them. A CPU is quicker on constants.
        if xla:
            return self._programs.get(self.pyramid, ("live", precision), on_live_weights, follows_weights=True)
        return self._programs.get(self.pyramid, precision, on_frozen_weights)

    def _anchors_and_rpn(self, maps: Maps, extents: Tensor) -> tuple[Tensor, Tensor]:
        """All anchors, (batch, n, 4), and what the proposal head says of them, (batch, n, 5)."""
        anchors, outputs = [], []
        for level, shapes in anchor_ops.by_level(self.anchors).items():
            batch, rows, columns, _ = ops.shape(maps[f"rpn{level}"])
            anchors.append(anchor_ops.grid(shapes, level, rows, columns, extents))
            outputs.append(ops.reshape(maps[f"rpn{level}"], (batch, -1, 5)))
        return ops.concatenate(anchors, axis=1), ops.concatenate(outputs, axis=1)

    def _classify(
        self, maps: Maps, rois: Tensor, extents: Tensor, precision: str, portable: bool = False
    ) -> list[Tensor]:
        """The box head's logits and deltas, each as (batch, RoIs, values)."""
        features = [maps[f"P{level}"] for level in LEVELS]
        if portable or is_for_xla() or hardware.gpus():
            crops = aligning.by_products([ops.cast(one, precision) for one in features], rois, extents)
        else:
            crops = aligning.by_lookup(features, rois)
        return [ops.reshape(output, (-1, rois.shape[1], output.shape[-1])) for output in self.box_head(crops)]
