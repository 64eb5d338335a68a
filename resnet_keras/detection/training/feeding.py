"""From annotated images to the batches that the detector trains on."""

from typing import Any

import keras
import numpy as np

from resnet_keras.detection import canvas
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.targets import IGNORED
from resnet_keras.detection.training import augmenting
from resnet_keras.detection.training.augmenting import Picture, Variety
from resnet_keras.training.batches import Batches, Draw
from resnet_keras.training.decoded import DecodedImages
from resnet_keras.utils.bit_depth import Range

_ZOOM = (0.8, 1.1)
_LARGEST_WHOLE = 640  # Above this size, training sees crops.
_SMALLEST_CROP = 384
_QUICK_CROP = 320


def crop_side(data: Annotations, size: int, is_timed: bool = False) -> int | None:
    """The side of the square crops that training sees at this size, or None for whole images.

    In a large image, a crop leaves room around all but the largest hundredth of the objects. A run by the clock also
    crops smaller images, for more steps on more images in its time, unless that would cut many of their objects.
    """
    boxes = np.concatenate([canvas.resized_boxes(image.boxes, image.size, size) for image in data])
    lengths = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) if len(boxes) else [0]
    usual, large, largest = np.quantile(lengths, [0.5, 0.95, 0.99])
    if size > _LARGEST_WHOLE:
        side, _ = canvas.extent_of([(max(round(1.5 * largest), _SMALLEST_CROP),) * 2])
        return side if side <= size else None
    return _QUICK_CROP if is_timed and max(4 * usual, large) <= _QUICK_CROP < size else None


def training_batches(
    data: Annotations,
    classes: list[str],
    size: int,
    batch_size: int,
    seed: int,
    variety: Variety,
    value_range: Range | None,
    is_timed: bool = False,
) -> Batches:
    """Each batch is zoomed a little, inside one of three canvases. Large images give crops, on a single canvas."""
    data.check_classes(classes)
    numbers = {name: index + 1 for index, name in enumerate(classes)}
    # Even without objects, there must be a row.
    most_boxes = max(len(image.boxes) for image in data) * (4 if variety.strong else 1) + 1
    side = crop_side(data, size, is_timed)

    def window_on(zoomed_size: canvas.Size) -> canvas.Size:
        return (min(zoomed_size[0], side), min(zoomed_size[1], side)) if side else zoomed_size

    def zoomed(zoom: float) -> int:
        return canvas.CELL * max(round(size * zoom / canvas.CELL), 1)

    largest = zoomed(_ZOOM[1])
    paths = [image.path for image in data]
    decoded = DecodedImages(paths, 2 * size, lambda original: canvas.scale_for(original, largest), value_range)
    # Wide and tall images have a canvas each. The few batches that have to mix them get one that holds both.
    windows = [window_on(canvas.resized(image.size, largest)) for image in data]
    is_tall = [height > width for width, height in windows]
    canvases = {
        tall: canvas.extent_of(w for w, t in zip(windows, is_tall, strict=True) if t == tall) for tall in set(is_tall)
    }

    def whole(index: int, short_side: int) -> tuple[Picture, canvas.Size]:
        """An image as it is kept, and the size that it is to be zoomed to."""
        image, kept = data[index], decoded[index]
        labels = np.where(image.difficult, IGNORED, [numbers[label] for label in image.labels])
        boxes = image.boxes * canvas.box_scale(image.size, kept.size)
        return Picture(kept, boxes, labels), canvas.resized(image.size, short_side)

    def example(index: int, seed: int, short_side: int) -> tuple[np.ndarray, dict[str, Any]]:
        random = np.random.default_rng([seed, index])
        first, zoomed_size = whole(index, short_side)
        if variety.strong and random.random() < 0.5:
            others = [whole(other, zoomed(random.uniform(*_ZOOM))) for other in random.integers(len(data), size=3)]
            picture = augmenting.mosaic([(first, zoomed_size), *others], window_on(zoomed_size), random)
        else:
            picture = augmenting.crop(first, zoomed_size, window_on(zoomed_size), random)
        if variety.strong:
            picture = augmenting.recoloured(picture, random)
        if variety.mirror and seed % 2:
            picture = augmenting.mirrored(picture)
        spare = (0, most_boxes - len(picture.boxes))
        return np.asarray(picture.image), {
            "boxes": np.pad(picture.boxes, [spare, (0, 0)]).astype(np.float32),
            "labels": np.pad(picture.labels, spare).astype(np.int32),
            "rough_boxes": augmenting.rough_boxes(picture, random).astype(np.float32),
            "size": np.array(picture.image.size, np.float32),
            "seed": np.int32(seed),
        }

    def load(draws: list[Draw], part: slice) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        short_side = zoomed(np.random.default_rng(draws[0][1]).uniform(*_ZOOM))
        pictures, truths = zip(*(example(*draw, short_side) for draw in draws[part]), strict=True)
        # The extent is that of the whole batch, so that each image is padded alike on any number of devices.
        extent = canvas.extent_of(window_on(canvas.resized(data[index].size, short_side)) for index, _ in draws)
        inputs = {
            "image": canvas.lay_out(pictures, canvas.extent_of(canvases[is_tall[index]] for index, _ in draws)),
            "extent": np.array([extent] * len(pictures), np.int32),
        }
        return inputs, keras.tree.map_structure(lambda *arrays: np.stack(arrays), *truths)

    return Batches(len(data), batch_size, load, seed, groups=is_tall)
