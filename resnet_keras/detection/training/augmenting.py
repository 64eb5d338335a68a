"""One training picture from annotated images: cut out, pieced together, mirrored and recoloured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance

from resnet_keras.detection.canvas import GREY, Size, box_scale
from resnet_keras.detection.targets import BACKGROUND, IGNORED

_SHARE_OF_CROPS_ON_AN_OBJECT = 0.8  # The others lie anywhere, so that empty regions are learnt too.
_LEAST_VISIBLE = 0.4  # An object of which a crop shows less counts neither for nor against.
_MOST_COLOUR_CHANGE = 0.2
_ROUGH_BOXES = 64
_ROUGHNESS = (0.12, 0.12, 0.2, 0.2)  # the deviations of a rough box's shift, in sides, and of the log of its growth


class Variety(NamedTuple):
    """How far the pictures differ from the images, apart from a zoom.

    Attributes:
        mirror: whether half of them are mirrored.
        strong: whether their colours vary, and half of them are mosaics of four. Only a long run gains from this.
    """

    mirror: bool = False
    strong: bool = False


class Picture(NamedTuple):
    image: Image.Image
    boxes: np.ndarray  # in its pixels
    labels: np.ndarray


def crop(whole: Picture, zoomed: Size, window: Size, random: np.random.Generator) -> Picture:
    """A window on a picture that is resized to `zoomed`, mostly with an object in it. Only that part is resized."""
    zoom = box_scale(whole.image.size, zoomed)
    boxes = whole.boxes * zoom
    lowest, highest = np.zeros(2), np.subtract(zoomed, window)
    objects = boxes[whole.labels > BACKGROUND]
    if len(objects) and random.random() < _SHARE_OF_CROPS_ON_AN_OBJECT:
        box = random.choice(objects)
        lowest, highest = np.clip(np.sort([box[2:] - window, box[:2]], axis=0), lowest, highest)
    corner = np.tile(np.round(random.uniform(lowest, highest)), 2)
    region = np.minimum((corner + np.array([0, 0, *window])) / zoom, np.tile(whole.image.size, 2))
    image = whole.image.resize(window, Image.Resampling.BILINEAR, tuple(region))

    cut = np.clip(boxes - corner, 0, np.tile(window, 2))
    visible = _areas(cut) / _areas(boxes)
    labels = np.where(visible < _LEAST_VISIBLE, IGNORED, whole.labels)
    return Picture(image, cut[visible > 0], labels[visible > 0])


def mosaic(wholes: Sequence[tuple[Picture, Size]], window: Size, random: np.random.Generator) -> Picture:
    """Crops of four pictures, each with its zoomed size, that meet at a random point of the window."""
    (width, height), image, boxes, labels = window, Image.new("RGB", window, GREY), [], []
    x, y = np.ceil(random.uniform(0.3, 0.7, 2) * window).astype(int).tolist()
    quarters = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    for (whole, zoomed), (left, top, right, bottom) in zip(wholes, quarters, strict=True):
        if min(room := (min(right - left, zoomed[0]), min(bottom - top, zoomed[1]))) > 0:
            part = crop(whole, zoomed, room, random)
            image.paste(part.image, (left, top))
            boxes.append(part.boxes + np.array([left, top, left, top]))
            labels.append(part.labels)
    return Picture(image, np.concatenate(boxes), np.concatenate(labels))


def mirrored(picture: Picture) -> Picture:
    boxes = picture.boxes.copy()
    boxes[:, [0, 2]] = picture.image.width - boxes[:, [2, 0]]
    return Picture(picture.image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), boxes, picture.labels)


def recoloured(picture: Picture, random: np.random.Generator) -> Picture:
    """The hue stays, since it may be all that tells two classes apart."""
    image = picture.image
    for enhancer in (ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Brightness):
        image = enhancer(image).enhance(1 + random.uniform(-_MOST_COLOUR_CHANGE, _MOST_COLOUR_CHANGE))
    return picture._replace(image=image)


def rough_boxes(picture: Picture, random: np.random.Generator) -> np.ndarray:
    """A fixed number of copies of the objects' boxes, from exact to well off. Without objects, they are padding."""
    objects = picture.boxes[picture.labels > BACKGROUND]
    if not len(objects):
        return np.zeros((_ROUGH_BOXES, 4))
    copies = np.resize(random.permutation(objects), (_ROUGH_BOXES, 4))
    noise = random.normal(0, _ROUGHNESS, copies.shape) * np.linspace(0, 1.5, _ROUGH_BOXES)[:, None]
    sides = copies[:, 2:] - copies[:, :2]
    centres, halves = copies[:, :2] + sides * (0.5 + noise[:, :2]), sides * np.exp(noise[:, 2:]) / 2
    return np.clip(np.hstack([centres - halves, centres + halves]), 0, np.tile(picture.image.size, 2))


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
