"""Faster R-CNN on a light feature pyramid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from resnet_keras.detection import anchors as anchor_ops
from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection import feeding, network, proposals, targets
from resnet_keras.detection.anchors import LEVELS, Shapes
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.results import Detections
from resnet_keras.fast import optimize
from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.stages import Trainable, learning_stages
from resnet_keras.inference import preprocessing_of
from resnet_keras.models import resnet
from resnet_keras.network.base import avoid_xla, serializable
from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import depth_of
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.errors import ImageError, refuse_overflow
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.images import Source, all_or_error, decode, list_images
from resnet_keras.utils.pixels import checked_range
from resnet_keras.utils.read_ahead import read_ahead

Maps = dict[str, tf.Tensor]
_DELTA_SCALE = (10.0, 10.0, 5.0, 5.0)  # The box head's corrections are small, so it learns them enlarged.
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
class FasterRCNN(keras.Model):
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

        # Keras would store any model that is an attribute, so of the optimized pyramid only the call is kept.
        self._run_pyramid = optimize(self.pyramid, precision).call
        self._compiled = FrozenCache()
        self.built = True
        avoid_xla(self)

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

    def batches(
        self, annotations: Annotations, batch_size: int = 2, seed: int = 0, *, mirror: bool = False
    ) -> tf.data.Dataset:
        """The data for `fit`, streamed from disk.

        Args:
            annotations: what `read_annotations` gives.
            batch_size: the images in a step.
            seed: for their order and their zoom.
            mirror: whether to mirror half of them. It ruins classes that differ as left does from right.
        """
        return feeding.training_batches(
            annotations, self.classes, self.size, batch_size, seed, mirror, self.value_range
        ).epochs()

    def call(self, images: tf.Tensor) -> Maps:
        """The one backbone pass of a step, on images whose sides are multiples of 32. For boxes, use `detect`."""
        return self._run_pyramid(tf.cast(images, tf.float32))

    def compute_loss(
        self, x: Any, y: Maps, y_pred: Maps, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        """The sum of the four losses. `y` holds the true boxes, and `y_pred` the maps that `call` gave."""
        anchors, rpn = self._anchors_and_rpn(y_pred)

        def targets_of(image: tuple[Maps, tf.Tensor]) -> tuple[targets.Targets, targets.Targets, tf.Tensor]:
            truth, own_rpn = image
            proposed, _ = proposals.propose(anchors, own_rpn, truth["size"])
            # The true boxes are among the RoIs, so that the box head has objects to learn from at the start.
            rois = tf.concat([proposed, truth["boxes"]], axis=0)
            for_rois = targets.for_rois(rois, truth)
            return targets.for_anchors(anchors, truth), for_rois, tf.gather(rois, for_rois.indices)

        dtypes = targets.Targets(tf.int32, tf.int32, tf.float32)
        for_anchors, for_rois, rois = tf.map_fn(
            targets_of, (y, tf.stop_gradient(rpn)), fn_output_signature=(dtypes, dtypes, tf.float32)
        )
        sampled = tf.gather(rpn, for_anchors.indices, batch_dims=1)
        logits, deltas = self._classify(y_pred, rois)
        losses = [
            targets.objectness_loss(sampled[..., 0], for_anchors.labels),
            targets.box_loss(sampled[..., 1:], for_anchors.deltas, for_anchors.labels),
            targets.class_loss(logits, for_rois.labels),
            targets.box_loss(deltas, for_rois.deltas * _DELTA_SCALE, for_rois.labels),
        ]
        for tracker, loss in zip(self.trackers, losses, strict=True):
            tracker.update_state(loss)
        # TensorFlow adds up the gradients of all devices, so each gives its share of the mean.
        return tf.add_n(losses) / tf.distribute.get_strategy().num_replicas_in_sync

    def _anchors_and_rpn(self, maps: Maps) -> tuple[tf.Tensor, tf.Tensor]:
        """All anchors, (n, 4), and what the proposal head says of them, (batch, n, 5)."""
        anchors, outputs = [], []
        for level, shapes in anchor_ops.by_level(self.anchors).items():
            batch, rows, columns, _ = tf.unstack(tf.shape(maps[f"rpn{level}"]))
            anchors.append(anchor_ops.grid(shapes, level, rows, columns))
            outputs.append(tf.reshape(maps[f"rpn{level}"], (batch, -1, 5)))
        return tf.concat(anchors, axis=0), tf.concat(outputs, axis=1)

    def _classify(self, maps: Maps, rois: tf.Tensor) -> list[tf.Tensor]:
        outputs = self.box_head(network.align([maps[f"P{level}"] for level in LEVELS], rois))
        return [tf.reshape(output, (-1, rois.shape[1], output.shape[-1])) for output in outputs]

    def detect(
        self,
        images: Any,
        min_score: float = 0.5,
        precision: str = "float32",
        *,
        value_range: Sequence[float] | None = None,
    ) -> list[Detections]:
        """What is in each image, in that image's own pixels.

        Args:
            images: a path, a folder, a PIL image, an RGB array in 0..255, a batch of such arrays, or a list of these.
            min_score: boxes with a lower score are left out.
            precision: "float32", "bfloat16" or "float16".
            value_range: the values of black and white in images that are not 8-bit. None: as in training.

        Raises:
            ImageError: once the other images are finished. Their results are in its `results`.
        """
        sources = list_images(images)
        return all_or_error(sources, self.each_detection(sources, min_score, precision, value_range))

    def each_detection(
        self,
        sources: list[Source],
        min_score: float = 0.5,
        precision: str = "float32",
        value_range: Sequence[float] | None = None,
    ) -> Iterator[Detections | ImageError]:
        """`detect`, with each result as soon as it is ready. An image that fails gives its error in its place.

        Args:
            sources: what `list_images` gives.
            min_score: as for `detect`.
            precision: as for `detect`.
            value_range: as for `detect`.
        """
        if not 0 <= min_score <= 1:
            raise ValueError(f"min_score must be from 0 to 1, not {min_score}")
        chosen_range = checked_range(value_range) or self.value_range

        def read(source: Source) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
            image = decode(source, value_range=chosen_range)
            size = feeding.resized(image.size, self.size)
            canvas = feeding.on_canvas(image.resize(size, Image.Resampling.BILINEAR), feeding.canvas_for([size]))
            return canvas, size, feeding.box_scale(size, image.size)

        find, classes = (
            self._compiled.get(self.pyramid, precision, lambda: self._compile_finder(precision)),
            self.classes,
        )
        for source, item in zip(sources, read_ahead(read, sources, 4), strict=True):
            if isinstance(item, ImageError):
                yield item
                continue
            canvas, size, scale = item
            outputs = find(canvas, tf.constant(size, tf.float32))
            boxes, labels, scores, rois, total = (output.numpy() for output in outputs)
            refuse_overflow(total, precision)
            kept, best = scores >= min_score, float(scores.max(initial=0))
            names = [classes[label] for label in labels[kept]]
            yield Detections(
                source, boxes[kept] * scale, names, scores[kept], best, classes, rois * scale, chosen_range
            )

    def _compile_finder(self, precision: str) -> Callable[..., Any]:
        frozen = FrozenModel(self.pyramid, precision)

        def find(image: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, ...]:
            maps = keras.tree.pack_sequence_as(self.pyramid.output, frozen(tf.cast(image[None], tf.float32)))
            anchors, rpn = self._anchors_and_rpn(maps)
            rois, count = proposals.propose(anchors, rpn[0], size)
            logits, deltas = (output[0, :count] for output in self._classify(maps, rois[None]))
            boxes = box_ops.clip(box_ops.decode(deltas / _DELTA_SCALE, rois[:count]), size)
            # Suppression would drop NaN scores, and so pass an overflow off as an image with nothing in it.
            total = sum(tf.reduce_sum(output) for output in (*maps.values(), logits, deltas))
            return *proposals.select(boxes, tf.nn.softmax(logits)[:, 1:]), rois[:count], total

        return tf.function(find, [tf.TensorSpec((None, None, 3), tf.uint8), tf.TensorSpec((2,))], autograph=False)
