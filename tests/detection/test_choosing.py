"""Suppression, compiled and not, against TensorFlow's own."""

from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.detection import choosing

SUPPRESS = {xla: tf.function(choosing.suppress, jit_compile=xla, autograph=False) for xla in (False, True)}


def chosen(choice):
    return [indices[is_real].numpy().tolist() for indices, is_real in zip(*choice, strict=True)]


@pytest.mark.parametrize("xla", [False, True])
@given(st.integers(0, 9999), st.sampled_from([1, 30, 300]), st.floats(0, 1))
def test_suppression_equals_tensorflows(xla, seed, spread, share_allowed):
    random = np.random.default_rng(seed)
    corners, sides = random.uniform(0, spread, (3, 200, 2)), random.uniform(10, 50, (3, 200, 2))
    boxes = np.dstack([corners, corners + sides]).astype("float32")
    is_allowed = random.random((3, 200)) < share_allowed
    scores = np.where(is_allowed, np.linspace(1, 0.1, 200), 0).astype("float32")

    expected = [tf.image.non_max_suppression(*image, 60, 0.5, 0.05) for image in zip(boxes, scores, strict=True)]
    assert chosen(SUPPRESS[xla](boxes, is_allowed, 60, 0.5)) == [indices.numpy().tolist() for indices in expected]


@given(st.integers(0, 9999), st.sampled_from([30, 300]))
def test_suppression_in_tiles_equals_tensorflows(seed, spread):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, spread, (2, 150, 2))
    boxes = np.dstack([corners, corners + random.uniform(10, 50, corners.shape)]).astype("float32")
    is_allowed = random.random((2, 150)) < 0.8
    with mock.patch.object(choosing, "TILE", 32):
        assert chosen(SUPPRESS[True](boxes, is_allowed, 70, 0.5)) == chosen(SUPPRESS[False](boxes, is_allowed, 70, 0.5))


def test_a_chain_in_which_each_box_overlaps_only_the_next_is_followed_to_its_end():
    boxes = np.array([[[left, 0, left + 4, 4] for left in range(101)]], "float32")
    assert chosen(SUPPRESS[True](boxes, np.ones((1, 101), bool), 60, 0.5)) == [list(range(0, 101, 2))]


def test_too_few_candidates_leave_places_empty():
    scores = tf.constant([[1.0, choosing.NEVER, 3.0]])
    assert choosing.best(scores, 4).of(scores, -1).numpy().tolist() == [[3, 1, -1, -1]]
