import cv2
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from resnet_keras.detection.canvas import pixels_at
from resnet_keras.detection.resizing import cubic
from resnet_keras.detection.resizing.bilinear import resized
from resnet_keras.detection.resizing.unpadded import UnpaddedResizing
from resnet_keras.utils.errors import ImageError
from tests.helpers import pixels

SIZES = st.tuples(st.integers(1, 400), st.integers(1, 400))


@given(SIZES, SIZES)
@example((1920, 1080), (800, 450))  # At this ratio, many pixels lie exactly between two grey levels.
def test_resizing_gives_pillows_pixels(old, new):
    (image,) = pixels(old[1], old[0], 1)
    expected = pixels_at(Image.fromarray(image.astype("uint8")), new)
    assert np.array_equal(resized(tf.constant(image), tf.constant(new)), expected)


@given(SIZES, SIZES)
def test_cubic_resizing_gives_each_librarys_pixels_but_for_rounding(old, new):
    image = pixels(old[1], old[0], 1)[0].astype("uint8")
    by_opencv = cv2.resize(image, new, interpolation=cv2.INTER_CUBIC)
    by_pillow = Image.fromarray(image).resize((new[0], old[1]), Image.BICUBIC).resize(new, Image.BICUBIC)
    for way, expected, most in ((cubic.OPENCV, by_opencv, 1), (cubic.PILLOW, by_pillow, 2)):
        assert np.abs(cubic.resized(image, new, way).numpy() - np.asarray(expected)).max() <= most


def test_an_export_rounds_the_long_side_down_as_the_scripts_do():
    rule = UnpaddedResizing(40, cubic.OPENCV, floors_boxes=True)
    size_in_graph = tf.function(
        lambda image, size: rule.batch_in_graph(image, size)[1],
        [tf.TensorSpec((None, None, 3)), tf.TensorSpec((2,), tf.int32)],
        autograph=False,
    )
    originals = [
        (width, height) for side in range(1, 160) for width, height in ((side, side), (side, 2 * side), (99, side))
    ]
    assert (40, 39) in map(rule.size_for, originals)  # In float64, 40 / side * side can be below 40.
    for original in originals:
        assert tuple(size_in_graph(tf.zeros((*original[::-1], 3)), original).numpy()) == rule.size_for(original)
    with pytest.raises(ImageError, match="enlarge it to 800000x40"):
        rule.pixels_of(Image.new("RGB", (20_000, 1)))
