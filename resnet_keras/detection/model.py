"""Faster R-CNN on a light feature pyramid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from types import SimpleNamespace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from PIL import Image

from resnet_keras.bit_depth import Range
from resnet_keras.checkpoints.recognise import depth_of
from resnet_keras.detection import anchors as anchor_ops
from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection import feeding, network, proposals, targets
from resnet_keras.detection.anchors import LEVELS, Shapes
from resnet_keras.detection.dataset import Annotations
from resnet_keras.detection.results import Detections
from resnet_keras.errors import ImageError, refuse_overflow
from resnet_keras.fast import optimize
from resnet_keras.fast.cache import FrozenCache
from resnet_keras.fast.frozen import Frozen
from resnet_keras.files import PathLike
from resnet_keras.images import Source, all_or_error, decode, list_images
from resnet_keras.layers import Card, Preprocessing, avoid_xla, serializable
from resnet_keras.models import resnet
from resnet_keras.parallel import read_ahead
from resnet_keras.staging import Trainable, learning_stages
from resnet_keras.survey import Survey
from resnet_keras.variants import checked_range

Maps = dict[str, tf.Tensor]
_SAMPLED = 256  # anchors, and RoIs, per image and step
_DELTA_SCALE = (10.0, 10.0, 5.0, 5.0)  # the box head's corrections are small
_LOSSES = ("rpn_class", "rpn_box", "class", "box")


@serializable
class FasterRCNN(keras.Model):
    """A detector to train with `fit(detector.batches(annotations))`, and to use with `detect(images)`.

    Args:
        classes: the names of the classes, without background.
        depth, weights, variant, trainable: the backbone's, as for `resnet`.
        anchors: their (width, height) in pixels of the resized image. None: a general set. See `fit_to`.
        size: the short side that images are resized to.
        channels: the width of the pyramid.
        precision: of the backbone in training. It is not saved.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). It is saved.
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
        survey = Survey(backbone)
        pixels = survey.first(Preprocessing).pixels.with_range(value_range)
        for kind in (Preprocessing, Card):
            survey.first(kind).adopt({"pixels": asdict(pixels)})
        self.pyramid = network.pyramid(backbone, shapes.tolist(), channels)
        self.box_head = network.box_head(channels, len(classes))
        self.trackers = [keras.metrics.Mean(name=loss) for loss in _LOSSES]

        config = {"classes": list(map(str, classes)), "anchors": shapes.tolist(), "size": size, "channels": channels}
        config |= {
            "depth": depth_of(list(survey.places)),
            "variant": survey.traits().variants()[0],
            "trainable": stages,
        }
        # Inside a plain object, Keras neither tracks nor saves these.
        self._own = SimpleNamespace(config=config, fast=optimize(self.pyramid, precision), cache=FrozenCache())
        self.built = True
        avoid_xla(self)

    @property
    def classes(self) -> list[str]:
        return list(self._own.config["classes"])

    @property
    def anchors(self) -> Shapes:
        return list(self._own.config["anchors"])

    @property
    def size(self) -> int:
        return self._own.config["size"]

    @property
    def value_range(self) -> Range | None:
        return self.pyramid.get_layer("preprocessing").pixels.value_range

    def get_config(self) -> dict[str, Any]:
        return self._own.config | {"name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "FasterRCNN":
        return cls(**config, weights=None)

    def save(self, filepath: PathLike, *args: Any, **kwargs: Any) -> None:
        """Write the whole detector to a `.keras` file. The arguments are those of `keras.Model.save`."""
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(f"a detector cannot be reopened from {filepath}: save it as a .keras file")
        super().save(filepath, *args, **kwargs)

    def copy(self) -> "FasterRCNN":
        """The same detector, without an optimiser and on one device."""
        twin = self.from_config(self.get_config())
        twin.set_weights(self.get_weights())
        for kind in (Preprocessing, Card):
            Survey(twin.pyramid).first(kind).adopt(Survey(self.pyramid).first(kind).note)
        return twin

    def batches(
        self, annotations: Annotations, batch_size: int = 2, seed: int = 0, *, mirror: bool = False
    ) -> tf.data.Dataset:
        """The data for `fit`, streamed from disk. `mirror` is as for `train`."""
        return feeding.training_batches(
            annotations, self.classes, self.size, batch_size, seed, mirror, self.value_range
        ).epochs()

    def call(self, images: tf.Tensor) -> Maps:
        """The one backbone pass of a step, on images whose sides are multiples of 32. For boxes, use `detect`."""
        return self._own.fast(tf.cast(images, tf.float32))

    def compute_loss(
        self, x: Any, y: Maps, y_pred: Maps, sample_weight: Any = None, training: bool = True
    ) -> tf.Tensor:
        anchors, rpn = self._anchors_and_rpn(y_pred)

        def targets_of(image: tuple[Maps, tf.Tensor]) -> tuple[targets.Targets, targets.Targets, tf.Tensor]:
            truth, own_rpn = image
            boxes, labels, size, seed = truth["boxes"], truth["labels"], truth["size"], truth["seed"]
            found, nearest = targets.match(anchors, boxes, labels, 0.3, 0.7, keep_best=True)
            on_padding = tf.reduce_any(box_ops.centres_and_sizes(anchors)[0] > size, axis=1)
            found = tf.where(on_padding & (found == targets.BACKGROUND), targets.IGNORED, found)
            for_anchors = targets.sample(anchors, found, nearest, _SAMPLED, 0.5, [seed, 0])

            rois = tf.concat([proposals.propose(anchors, own_rpn, size)[0], boxes], axis=0)
            found, nearest = targets.match(rois, boxes, labels, 0.5, 0.5)
            found = tf.where(rois[:, 2] > rois[:, 0], found, targets.IGNORED)
            for_rois = targets.sample(rois, found, nearest, _SAMPLED, 0.25, [seed, 1])
            return for_anchors, for_rois, tf.gather(rois, for_rois.indices)

        kinds = targets.Targets(tf.int32, tf.int32, tf.float32)
        for_anchors, for_rois, rois = tf.map_fn(
            targets_of, (y, tf.stop_gradient(rpn)), fn_output_signature=(kinds, kinds, tf.float32)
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
        """What is in each image, in that image's own pixels. The other arguments are as for `classify`."""
        sources = list_images(images)
        return all_or_error(sources, self.each_detection(sources, min_score, precision, value_range))

    def each_detection(
        self,
        sources: list[Source],
        min_score: float = 0.5,
        precision: str = "float32",
        value_range: Sequence[float] | None = None,
    ) -> Iterator[Detections | ImageError]:
        if not 0 <= min_score <= 1:
            raise ValueError(f"min_score must be from 0 to 1, not {min_score}")
        chosen_range = checked_range(value_range) or self.value_range

        def read(source: Source) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
            image = decode(source, value_range=chosen_range)
            size = feeding.resized(image.size, self.size)
            canvas = feeding.on_canvas(image.resize(size, Image.Resampling.BILINEAR), feeding.canvas_for([size]))
            return canvas, size, feeding.box_scale(size, image.size)

        find, classes = (
            self._own.cache.get(self.pyramid, precision, lambda: self._compile_finder(precision)),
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
        frozen = Frozen(self.pyramid, precision)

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
