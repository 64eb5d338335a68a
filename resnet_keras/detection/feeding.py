"""From annotated images to the batches that the detector trains on."""

from typing import Any

import keras
import numpy as np
from PIL import Image

from resnet_keras.detection import canvas
from resnet_keras.detection.data.dataset import Annotations
from resnet_keras.detection.targets import IGNORED
from resnet_keras.training.batches import Batches, Draw
from resnet_keras.training.decoded import DecodedImages
from resnet_keras.utils.bit_depth import Range

_ZOOM = (0.8, 1.1)


def training_batches(
    data: Annotations,
    classes: list[str],
    size: int,
    batch_size: int,
    seed: int,
    mirror: bool,
    value_range: Range | None,
) -> Batches:
    """Each batch is zoomed a little, inside one of three canvases. With `mirror`, half of the images are mirrored."""
    data.check_classes(classes)
    numbers = {name: index + 1 for index, name in enumerate(classes)}
    most_boxes = max(len(image.boxes) for image in data) + 1  # Even without objects, there must be a row.

    def zoomed(zoom: float) -> int:
        return canvas.CELL * max(round(size * zoom / canvas.CELL), 1)

    largest = zoomed(_ZOOM[1])
    paths = [image.path for image in data]
    decoded = DecodedImages(paths, 2 * size, lambda original: canvas.scale_for(original, largest), value_range)
    # Wide and tall images have a canvas each. The few batches that have to mix them get one that holds both.
    is_tall = [image.size[1] > image.size[0] for image in data]
    canvases = {
        tall: canvas.extent_of(canvas.resized(i.size, largest) for i, t in zip(data, is_tall, strict=True) if t == tall)
        for tall in set(is_tall)
    }

    def example(index: int, seed: int, new_size: canvas.Size) -> tuple[np.ndarray, dict[str, Any]]:
        image, picture = data[index], decoded[index].resize(new_size, Image.Resampling.BILINEAR)
        boxes = image.boxes * canvas.box_scale(image.size, new_size)
        if mirror and seed % 2:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
            boxes[:, [0, 2]] = new_size[0] - boxes[:, [2, 0]]
        labels = np.where(image.difficult, IGNORED, [numbers[label] for label in image.labels]).astype(np.int32)
        spare = (0, most_boxes - len(boxes))
        truth = {"boxes": np.pad(boxes, [spare, (0, 0)]), "labels": np.pad(labels, spare)}
        return np.asarray(picture), truth | {"size": np.array(new_size, np.float32), "seed": np.int32(seed)}

    def load(draws: list[Draw], part: slice) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        # The extent is that of the whole batch, so that each image is padded alike on any number of devices.
        short_side = zoomed(np.random.default_rng(draws[0][1]).uniform(*_ZOOM))
        sizes = [canvas.resized(data[index].size, short_side) for index, _ in draws]
        examples = [example(*draw, new_size) for draw, new_size in zip(draws[part], sizes[part], strict=True)]
        pictures, truths = zip(*examples, strict=True)
        inputs = {
            "image": canvas.lay_out(pictures, canvas.extent_of(canvases[is_tall[index]] for index, _ in draws)),
            "extent": np.array([canvas.extent_of(sizes)] * len(pictures), np.int32),
        }
        return inputs, keras.tree.map_structure(lambda *arrays: np.stack(arrays), *truths)

    return Batches(len(data), batch_size, load, seed, groups=is_tall)
