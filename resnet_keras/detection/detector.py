"""What every detector does with the user's images: resize, batch, run, and scale the boxes back."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from resnet_keras.detection import canvas
from resnet_keras.detection.resizing.rule import Resizing
from resnet_keras.detection.results import Detections
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import Program, padded
from resnet_keras.fast.rewrite import POLICIES
from resnet_keras.fast.streaming import stream
from resnet_keras.network.base import Tensor
from resnet_keras.utils import hardware
from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.errors import ImageError, one_of, out_of_memory, refuse_overflow
from resnet_keras.utils.images import Source, all_or_error, decode, list_images
from resnet_keras.utils.pixels import checked_range

_IMAGES_IN_A_BATCH_ON_A_GPU, _IMAGES_IN_A_BATCH_ON_A_CPU = 16, 2
_LARGEST_SIZE_FOR_FULL_BATCHES = 800
_SURE = 0.5  # Where even the last place has such a score, there were more objects than places.


class Found(NamedTuple):
    """What a detector's program gives for a batch, in the pixels of the resized images."""

    boxes: Tensor
    scores: Tensor
    labels: Tensor  # -1 for the places that are left
    proposals: Tensor
    # The sum of the network's raw outputs. Suppression drops NaN, so an overflow would look like an empty image.
    checksum: Tensor


def checksum_of(outputs: list[Tensor]) -> Tensor:
    """For each image, the sum of all its values."""
    # TensorFlow gives a chain of additions of known shape one temporary variable, on which two threads would collide.
    sums = [ops.sum(ops.cast(y, "float32"), axis=tuple(range(1, len(y.shape)))) for y in outputs]
    return ops.sum(ops.stack(sums), axis=0)


class Portable(NamedTuple):
    """A detector as a pure function, in operations that other runtimes have."""

    frozen: list[FrozenModel]  # the parts whose kernels it uses
    find: Callable[[Tensor, Tensor], Found]  # takes what a detector's program takes


class _Photo(NamedTuple):
    source: Source
    pixels: np.ndarray  # resized
    size: canvas.Size
    original: canvas.Size


class Detector(keras.Model):
    """A model that finds objects. A subclass gives its classes, its image size, and the way from pixels to boxes."""

    min_score = 0.5  # the default of `detect`
    takes_batches = True  # Otherwise its program takes one image at a time.

    @property
    def classes(self) -> list[str]:
        """The names of the classes, without background."""
        raise NotImplementedError

    @property
    def size(self) -> int:
        """The short side that images are resized to."""
        raise NotImplementedError

    @property
    def resizing(self) -> Resizing:
        """How images are brought to that size."""
        raise NotImplementedError

    @property
    def value_range(self) -> Range | None:
        """The values of black and white in images that are not 8-bit, if the detector was trained with any."""
        return None

    def program(self, precision: str) -> Program:
        """The program from a uint8 batch on a canvas, and each image's width and height, to what is `Found`.

        Args:
            precision: "float32", "bfloat16" or "float16".
        """
        raise NotImplementedError

    def portable(self) -> Portable:
        """The same in operations that other runtimes have, for an export."""
        raise NotImplementedError

    def detect(
        self,
        images: Any,
        min_score: float | None = None,
        precision: str = "float32",
        *,
        value_range: Sequence[float] | None = None,
        batch_size: int | None = None,
    ) -> list[Detections]:
        """What is in each image, in that image's own pixels. XLA compiles this if the model's `jit_compile` is on.

        Args:
            images: a path, a folder, a PIL image, an RGB array in 0..255, a batch of such arrays, or a list of these.
            min_score: boxes with a lower score are left out. None: 0.5, or 0.8 for a checkpoint of keras-frcnn.
            precision: "float32", "bfloat16" or "float16".
            value_range: the values of black and white in images that are not 8-bit. None: as in training.
            batch_size: how many images run together. None: 16 on a GPU and 2 on a CPU, or fewer at a size above 800.
                An old checkpoint always takes one.

        Raises:
            ImageError: once the other images are finished. Their results are in its `results`.
        """
        sources = list_images(images)
        return all_or_error(sources, self.each_detection(sources, min_score, precision, value_range, batch_size))

    def each_detection(
        self,
        sources: list[Source],
        min_score: float | None = None,
        precision: str = "float32",
        value_range: Sequence[float] | None = None,
        batch_size: int | None = None,
    ) -> Iterator[Detections | ImageError]:
        """`detect`, with each result as soon as it is ready. An image that fails gives its error in its place.

        Args:
            sources: what `list_images` gives.
            min_score: as for `detect`.
            precision: as for `detect`.
            value_range: as for `detect`.
            batch_size: as for `detect`.
        """
        min_score = self.min_score if min_score is None else min_score
        if not 0 <= min_score <= 1:
            raise ValueError(f"min_score must be from 0 to 1, not {min_score}")
        hardware.warn_if_slow(one_of("precision", precision, POLICIES))
        classes, chosen_range = self.classes, checked_range(value_range) or self.value_range
        xla, resizing = hardware.uses_xla(self.jit_compile), self.resizing
        rows = _batch_size(batch_size, len(sources), self.size) if self.takes_batches else 1

        def read(source: Source) -> _Photo:
            image = decode(source, value_range=chosen_range)
            pixels = resizing.pixels_of(image)
            return _Photo(source, pixels, (pixels.shape[1], pixels.shape[0]), image.size)

        def canvas_of(photo: _Photo) -> canvas.Size:
            return resizing.canvas_for(photo.size, xla)

        def detections(photo: _Photo, found: Found) -> Detections:
            refuse_overflow(found.checksum, precision)
            if found.scores[-1] >= max(min_score, _SURE):
                warnings.warn(
                    f"an image seems to have more objects than the {len(found.scores)} that fit in this detector: "
                    "train it on images that are as crowded",
                    stacklevel=1,
                )
            kept = (found.labels >= 0) & (found.scores >= min_score)
            boxes = resizing.to_original(found.boxes[kept], photo.original)
            names = [classes[label] for label in found.labels[kept]]
            proposals = resizing.to_original(found.proposals[found.proposals.any(axis=1)], photo.original)
            best = float(found.scores.max())
            return Detections(photo.source, boxes, names, found.scores[kept], best, classes, proposals, chosen_range)

        def make_run() -> Callable[[list[_Photo]], list[Detections]]:
            program = self.program(precision)

            def run(photos: list[_Photo]) -> list[Detections]:
                images = canvas.lay_out([photo.pixels for photo in photos], canvas_of(photos[0]))
                sizes = np.array([photo.size for photo in photos], np.float32)
                with out_of_memory(f"lower --batch-size, which is {rows}, or close other programs"):
                    outputs = program(*(padded(array, rows if xla else len(photos)) for array in (images, sizes)))
                return [detections(photo, Found(*own)) for photo, *own in zip(photos, *outputs, strict=False)]

            return run

        return stream(
            sources, read, make_run, rows, batches_at_once=1 if usual_batch_size(self.size) == 1 else 2, kind=canvas_of
        )


def usual_batch_size(size: int) -> int:
    """How many images run together, so that a batch of large ones takes no more memory than one of usual ones."""
    usual = _IMAGES_IN_A_BATCH_ON_A_GPU if hardware.gpus() else _IMAGES_IN_A_BATCH_ON_A_CPU
    return max(int(usual * min(_LARGEST_SIZE_FOR_FULL_BATCHES / size, 1) ** 2), 1)


def _batch_size(asked: int | None, images: int, size: int) -> int:
    """A few images run one by one, since XLA's batches are padded to their full size."""
    if asked is None:
        usual = usual_batch_size(size)
        return usual if images > usual // 2 else 1
    if asked < 1:
        raise ValueError(f"the batch size must be 1 or more, not {asked}")
    return asked
