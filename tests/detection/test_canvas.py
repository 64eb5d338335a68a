"""Images of many sizes travel as uint8 in few shapes, and the shape changes no number."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from resnet_keras import detection
from resnet_keras.detection import canvas
from resnet_keras.detection.training import feeding
from resnet_keras.detection.training.augmenting import Variety
from resnet_keras.fast.rewrite import rewrite
from resnet_keras.training import decoded
from tests.detection import shapes
from tests.helpers import TINY, V1_VARIANTS, assert_close, pixels, randomise


@pytest.fixture(scope="module")
def mixed_sizes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    sizes = np.random.default_rng(0).integers(130, 500, (31, 2)).tolist()
    return detection.read_annotations(shapes.as_voc(folder, shapes.stretch(folder, sizes)))


def batches_of(data):
    return feeding.training_batches(data, data.classes, 160, 4, 0, Variety(mirror=True), value_range=None)


@pytest.mark.parametrize("variant", V1_VARIANTS)
def test_a_larger_canvas_changes_no_map(variant, monkeypatch):
    pyramid = rewrite(
        randomise(detection.FasterRCNN(["a"], TINY, None, variant=variant, channels=8).pyramid), "float32"
    )
    images, extents = pixels(128, 160), [(96, 64), (160, 96)]
    monkeypatch.setattr(canvas, "is_for_xla", lambda: True)
    maps = canvas.run_within(pyramid, tf.constant(images), tf.constant(extents))
    for index, (width, height) in enumerate(extents):
        for name, alone in pyramid(images[index : index + 1, :height, :width]).items():
            assert_close(maps[name][index : index + 1, : alone.shape[1], : alone.shape[2]], alone)


@given(st.integers(1, 9000), st.integers(1, 9000), st.integers(32, 1000))
def test_any_image_fits_one_of_three_canvases(width, height, size):
    image = canvas.resized((width, height), size)
    chosen = canvas.standard_canvas(image, size)
    assert image[0] <= chosen[0] and image[1] <= chosen[1]
    assert chosen in {canvas.standard_canvas(canvas.resized(usual, size), size) for usual in ((1, 1), (9, 1), (1, 9))}


@given(st.tuples(st.integers(1, 9000), st.integers(1, 9000)), st.integers(32, 1000))
@example((111, 240), 600)
@example((1280, 300), 416)
@example((1920, 1080), 600)
def test_a_graph_rounds_sizes_as_python_does(original, size):
    in_graph = canvas.resized_in_graph(tf.constant(original), size)
    assert tuple(in_graph.numpy()) == canvas.resized(original, size)
    assert tuple(canvas.extents_in_graph(in_graph).numpy()) == canvas.extent_of([canvas.resized(original, size)])


def test_a_run_sends_three_shapes_of_uint8_and_little_else(mixed_sizes):
    batches, signatures, extents = batches_of(mixed_sizes), set(), set()
    for inputs, truth in batches.on_device(range(10 * batches.per_epoch)):
        tensors, image = keras.tree.flatten([inputs, truth]), inputs["image"]
        signatures.add(tuple((tuple(tensor.shape), tensor.dtype) for tensor in tensors))
        extents.add(tuple(inputs["extent"][0].numpy()))
        assert image.dtype == tf.uint8
        assert sum(tensor.numpy().nbytes for tensor in tensors) < 1.01 * np.prod(image.shape)
    assert len(signatures) == 3 < len(extents)


def test_images_are_decoded_once_as_far_as_memory_allows_and_give_the_same_batches(mixed_sizes, monkeypatch):
    opened, real_open = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *arguments: opened.append(1) or real_open(*arguments))

    def second_epoch(most_bytes):
        monkeypatch.setattr(decoded, "MOST_BYTES", most_bytes)
        batches = batches_of(mixed_sizes)
        [batches.at(step) for step in range(batches.per_epoch)]
        opened.clear()
        return [batches.at(step) for step in range(batches.per_epoch, 2 * batches.per_epoch)], len(opened)

    (kept, never), (partly_kept, sometimes), (streamed, always) = map(second_epoch, (10**9, 2 * 10**6, 0))
    assert 0 == never < sometimes < always
    assert_close([partly_kept, streamed], [kept, kept], 0)
