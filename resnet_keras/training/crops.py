"""The batches that fine-tuning's stages learn from: random crops of the labelled images."""

import math

import keras
import numpy as np
from PIL import Image, ImageEnhance

from resnet_keras.training.batches import Batches, Draw
from resnet_keras.training.decoded import DecodedImages
from resnet_keras.training.folders import Examples
from resnet_keras.utils.pixels import Pixels
from resnet_keras.utils.resizing import input_shape, prepare

_SMALLEST_CROP = 0.75  # of an image's short side


def image_batches(
    examples: Examples, model: keras.Model, pixels: Pixels, size: int, augment: bool, mirror: bool, seed: int
) -> Batches:
    shape, side = input_shape(model.input.shape, pixels), max(pixels.sides)
    largest_short_side = side / pixels.crop / _SMALLEST_CROP
    paths = [path for path, _ in examples]
    decoded = DecodedImages(paths, 2 * side, lambda original: largest_short_side / min(original), pixels.value_range)

    def image(index: int, seed: int) -> np.ndarray:
        random = np.random.default_rng(seed)
        ready = prepare(_augmented(decoded[index], random) if augment else decoded[index], pixels, shape)
        return ready[:, ::-1] if mirror and random.random() < 0.5 else ready

    def load(draws: list[Draw], part: slice) -> tuple[np.ndarray, np.ndarray]:
        images = [image(index, seed) for index, seed in draws[part]]
        return np.stack(images), np.array([examples[index][1] for index, _ in draws[part]], np.int32)

    return Batches(len(examples), size, load, seed)


def _augmented(image: Image.Image, random: np.random.Generator) -> Image.Image:
    side = math.ceil(min(image.size) * random.uniform(_SMALLEST_CROP, 1))
    left, top = (int(random.integers(length - side + 1)) for length in image.size)
    image = image.crop((left, top, left + side, top + side))
    return ImageEnhance.Brightness(image).enhance(random.uniform(0.9, 1.1))
