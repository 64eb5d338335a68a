import numpy as np
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from resnet_keras.detection.canvas import pixels_at
from resnet_keras.exporting.resizing import resized
from tests.helpers import pixels

SIZES = st.tuples(st.integers(1, 400), st.integers(1, 400))


@given(SIZES, SIZES)
@example((1920, 1080), (800, 450))  # At this ratio, many pixels lie exactly between two grey levels.
def test_resizing_gives_pillows_pixels(old, new):
    (image,) = pixels(old[1], old[0], 1)
    expected = pixels_at(Image.fromarray(image.astype("uint8")), new)
    assert np.array_equal(resized(tf.constant(image), tf.constant(new)), expected)
