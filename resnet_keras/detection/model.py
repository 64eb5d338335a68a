"""Faster R-CNN on a light feature pyramid."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from resnet_keras.detection import aligning, canvas, network, proposals, targets
from resnet_keras.detection import anchors as anchor_ops
from resnet_keras.detection import boxes as box_ops
from resnet_keras.detection.anchor_loss import anchor_losses
from resnet_keras.detection.anchors import LEVELS, Shapes
from resnet_keras.detection.choosing import NEVER
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.detector import Detector, Found, Portable, checksum_of
from resnet_keras.detection.resizing.padded import PaddedResizing
from resnet_keras.detection.settings import SETTINGS_OF_FORMAT_1, Settings, backbone_weights, check_backbone
from resnet_keras.detection.training import feeding
from resnet_keras.detection.training.augmenting import Variety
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
_LOSSES = ("rpn_class", "rpn_box", "class", "box")
# Training proposes boxes for no more objects than this, since each proposal is compared with each object.
_MOST_OBJECTS_TO_PROPOSE = 300


@serializable
class FasterRCNN(Detector):
    """A detector to train with `fit(detector.batches(annotations))`, and to use with `detect(images)`.

    Args:
        classes: the names of the classes, without background.
        depth: the backbone's: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: the backbone's: "imagenet", a preset, a path, or None for random ones. "auto": "resnet50.detr_coco", or
            "imagenet" for another depth or variant.
        trainable: True, False, or the backbone's stages that learn.
        variant: which library's graph the backbone has, where the weights do not tell.
        anchors: their (width, height) in pixels of the resized image. None: a general set. See `fit_to`.
        size: the short side that images are resized to.
        channels: the width of the pyramid.
        most_objects: the most that it finds in one image, up to 10,000. The number of proposals follows this.
        layer_norm: whether the pyramid normalises each cell of its maps.
        second_head: whether a second box head refines the boxes of the first. Their scores are averaged.
        weigh_scores: whether a score is weighed by how well the proposal head expects the box to fit.
        merge_boxes: whether each box is averaged with those that it suppresses.
        precision: of the wide layers in training. It is not saved.
        value_range: the values of black and white in images that are not 8-bit, such as (0, 4095). It is saved.
        name: the model's name.
    """

    def __init__(
        self,
        classes: Sequence[str],
        depth: int | None = None,
        weights: PathLike | None = "auto",
        trainable: Trainable = (3, 4, 5),
        *,
        variant: str | None = None,
        anchors: Shapes | None = None,
        size: int = 600,
        channels: int = 128,
        most_objects: int = proposals.USUAL_OBJECTS,
        layer_norm: bool = True,
        second_head: bool = True,
        weigh_scores: bool = True,
        merge_boxes: bool = True,
        precision: str = "float32",
        value_range: Sequence[float] | None = None,
        name: str = "faster_rcnn",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        if isinstance(classes, str | int) or not len(classes) or len(set(classes)) != len(classes):
            raise ValueError(f"classes must be a list of different names, not {classes!r}")
        shapes = np.array(anchor_ops.DEFAULT if anchors is None else anchors, float)
        if shapes.ndim != 2 or shapes.shape[1] != 2 or not (shapes > 0).all() or not 32 <= size <= canvas.LARGEST_SIZE:
            raise ValueError(
                f"anchors must be (width, height) pairs above zero, and size from 32 to {canvas.LARGEST_SIZE}"
            )
        if not 1 <= most_objects <= proposals.MOST_OBJECTS:
            raise ValueError(f"most_objects must be from 1 to {proposals.MOST_OBJECTS}, not {most_objects}")
        weights = backbone_weights(weights, depth, variant)
        stages = sorted(learning_stages(trainable))
        outputs = [f"C{level}" for level in LEVELS]
        # The pyramid needs each level at half the resolution of the last, however the weights were trained.
        backbone = resnet(depth, weights, variant, outputs=outputs, trainable=stages, output_stride=32)
        graph = ModelGraph(backbone)
        check_backbone(graph)
        graph.adopt(Facts(pixels=preprocessing_of(graph).with_range(value_range)))
        self.settings = Settings(
            classes=list(map(str, classes)),
            anchors=shapes.tolist(),
            size=size,
            channels=channels,
            depth=depth_of(graph.positions),
            variant=graph.traits().variants()[0],
            trainable=stages,
            most_objects=int(most_objects),
            layer_norm=layer_norm,
            second_head=second_head,
            weigh_scores=weigh_scores,
            merge_boxes=merge_boxes,
        )

        # The names of these four attributes are keys in the stored weights, so they must not change.
        self.pyramid = network.pyramid(backbone, shapes.tolist(), channels, layer_norm)
        self.box_head = network.box_head(channels, len(classes), "box_head")
        self.second_box_head = network.box_head(channels, len(classes), "second_box_head") if second_head else None
        self.trackers = [keras.metrics.Mean(name=loss) for loss in _LOSSES]

        hardware.warn_if_slow(one_of("precision", precision, POLICIES))
        self._precision = precision
        # Keras would store any model that is an attribute, so the rewritten pyramid is kept inside a function.
        self._run_pyramid = partial(canvas.run_within, rewrite(self.pyramid, precision))
        self._programs = FrozenCache()
        self.is_learning = False  # While it is True, `detect` expects the weights to change between its calls.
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
    def resizing(self) -> PaddedResizing:
        """How images are brought to that size."""
        return PaddedResizing(self.size)

    @property
    def value_range(self) -> Range | None:
        """The values of black and white in images that are not 8-bit, if the detector was trained with any."""
        return self.pyramid.get_layer("preprocessing").pixels.value_range

    @property
    def box_heads(self) -> list[keras.Model]:
        """The one or two heads that name and refine the proposals, in the order in which they run."""
        return [head for head in (self.box_head, self.second_box_head) if head is not None]

    def get_config(self) -> dict[str, Any]:
        return asdict(self.settings) | {"name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: object = None) -> "FasterRCNN":
        return cls(**SETTINGS_OF_FORMAT_1 | config, weights=None)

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
        variety = Variety(mirror=mirror)
        return feeding.training_batches(
            annotations, self.classes, self.size, batch_size, seed, variety, self.value_range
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
        sides = {level: ops.shape(maps[f"P{level}"])[1:3] for level in LEVELS}
        nearby = anchor_ops.around(truth["boxes"], self.anchors, sides)
        losses = dict(zip(_LOSSES, (*anchor_losses(anchors, rpn, nearby, truth), 0.0, 0.0), strict=True))

        most_objects = min(self.settings.most_objects, _MOST_OBJECTS_TO_PROPOSE)
        proposed, _ = proposals.propose(anchors, ops.stop_gradient(rpn), truth["size"], most_objects)
        # Rough copies of the true boxes give the box heads objects to learn from before any is proposed.
        rois = targets.draw_rois(ops.concatenate([proposed, truth["rough_boxes"]], axis=1), truth)
        for head, least_iou in zip(self.box_heads, targets.OBJECT_IOUS, strict=False):
            wanted = targets.match(rois, truth, least_iou)
            logits, deltas = self._classify(head, maps, rois, extents, self._precision)
            losses["class"] += targets.class_loss(logits, wanted.labels)
            losses["box"] += targets.box_loss(deltas, rois, wanted)
            rois = box_ops.clip(box_ops.decode(ops.stop_gradient(deltas), rois), truth["size"])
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
        most_objects = self.settings.most_objects
        proposed, objectness = proposals.propose(*self._anchors_and_rpn(maps, extents), sizes, most_objects)
        boxes, scores, raw_outputs = proposed, 0.0, list(maps.values())
        for head in self.box_heads:
            logits, deltas = self._classify(head, maps, boxes, extents, precision, portable)
            boxes = box_ops.clip(box_ops.decode(deltas, boxes), sizes)
            scores += ops.softmax(logits)[..., 1:] / len(self.box_heads)
            raw_outputs += [logits, deltas]
        if self.settings.weigh_scores:
            scores *= ops.sqrt(ops.sigmoid(objectness))[..., None]
        scores = ops.where(box_ops.is_padding(proposed)[..., None], NEVER, scores)
        objects = proposals.select(boxes, scores, most_objects, self.settings.merge_boxes)
        if self.settings.weigh_scores:
            # A product of two doubts is too low. Its root keeps the order, and makes 0.5 a good place to cut.
            objects = objects._replace(scores=ops.sqrt(objects.scores))
        return Found(*objects, proposed, checksum_of(raw_outputs))

    def program(self, precision: str) -> Program:
        """The program that `detect` runs. It is kept for as long as it stays right.

        Args:
            precision: "float32", "bfloat16" or "float16".
        """
        inputs = [Input((None, None, None, 3), "uint8"), Input((None, 2), "float32")]
        xla = hardware.uses_xla(self.jit_compile)

        def build(find: Callable[..., Found], is_frozen: bool) -> Program:
            return Program(find, inputs, xla, self.weights, exact=precision == "float32", constant_kernels=is_frozen)

        def on_live_weights() -> Program:
            return build(partial(self.find, rewrite(self.pyramid, precision), precision=precision), is_frozen=False)

        def on_frozen_weights() -> Program:
            frozen = FrozenModel(self.pyramid, precision)

            def find(images: Tensor, sizes: Tensor) -> Found:
                with frozen.scope():
                    return self.find(frozen.model, images, sizes, precision)

            return build(find, is_frozen=True)

        # A CPU is quicker on constants, but each epoch's weights would then need a program of their own.
        if xla or self.is_learning:
            return self._programs.get(self.pyramid, ("live", precision), on_live_weights, follows_weights=True)
        return self._programs.get(self.pyramid, precision, on_frozen_weights)

    def portable(self) -> Portable:
        """The same in operations that other runtimes have, for an export."""
        pyramid = FrozenModel(self.pyramid)
        values_of_heads = [value for head in self.box_heads for value in FrozenModel(head).values]

        def find(images: Tensor, sizes: Tensor) -> Found:
            with keras.StatelessScope(pyramid.values + values_of_heads):
                return self.find(pyramid.model, images, sizes, portable=True)

        return Portable([pyramid], find)

    def _anchors_and_rpn(self, maps: Maps, extents: Tensor) -> tuple[Tensor, Tensor]:
        """All anchors, (batch, n, 4), and what the proposal head says of them, (batch, n, 5)."""
        anchors, outputs = [], []
        for level, shapes in anchor_ops.by_level(self.anchors).items():
            batch, rows, columns, _ = ops.shape(maps[f"rpn{level}"])
            anchors.append(anchor_ops.grid(shapes, level, rows, columns, extents))
            outputs.append(ops.reshape(maps[f"rpn{level}"], (batch, -1, 5)))
        return ops.concatenate(anchors, axis=1), ops.concatenate(outputs, axis=1)

    def _classify(
        self, head: keras.Model, maps: Maps, rois: Tensor, extents: Tensor, precision: str, portable: bool = False
    ) -> list[Tensor]:
        """A box head's logits and deltas, each as (batch, RoIs, values)."""
        features = [maps[f"P{level}"] for level in LEVELS]
        if portable or is_for_xla() or hardware.gpus():
            crops = aligning.by_products([ops.cast(one, precision) for one in features], rois, extents)
        else:
            crops = aligning.by_lookup(features, rois)
        # Maps that are not normalised may hold values whose sums a lower precision cannot.
        outputs = network.run_box_head(head, crops, precision if self.settings.layer_norm else "float32")
        return [ops.reshape(output, (-1, rois.shape[1], output.shape[-1])) for output in outputs]
