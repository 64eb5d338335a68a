import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.network.roi import RoiPoolingConv
from tests.helpers import REAL, assert_close

FEATURES = np.random.default_rng(0).normal(size=(2, 9, 13, 3)).astype("float32")
RESIZE = {"tf1": tf.compat.v1.image.resize_bilinear, "tf2": tf.image.resize}


@given(st.sampled_from(list(RESIZE)), st.floats(0, 12.9), st.floats(0, 8.9), st.floats(1, 20), st.floats(1, 20))
def test_equals_tensorflows_crop_and_resize(sampling, x, y, w, h):
    roi = np.array([x, y, w, h], "float32")
    x, y, w, h = roi.astype(int)
    pooled = RoiPoolingConv(14, 1, sampling)([FEATURES, np.tile(roi, (2, 1, 1))])
    assert_close(pooled[:, 0], RESIZE[sampling](FEATURES[:, y : y + h, x : x + w], (14, 14)), 1e-5)


@given(st.floats(1, 5), st.floats(1, 4), st.floats(0, 6), st.floats(0, 3))
def test_align_gives_the_centre_of_each_bin_on_a_ramp(x, y, w, h):
    ramp = np.stack(np.meshgrid(np.arange(13), np.arange(9)), axis=-1)[None].astype("float32") + 0.5
    centres = (np.arange(3) + 0.5) / 3
    expected = np.stack(np.meshgrid(x + w * centres, y + h * centres), axis=-1)
    assert_close(RoiPoolingConv(3, 1, "align")([ramp, np.array([[[x, y, w, h]]], "float32")])[0, 0], expected, 1e-5)


@pytest.mark.parametrize("samples", [1, 2])
def test_align_equals_torchvision(samples):
    expected = np.load(REAL / "roi_align.npz")
    boxes = expected["boxes"] / 16
    rois = np.concatenate([boxes[..., :2], boxes[..., 2:] - boxes[..., :2]], axis=-1)
    assert_close(RoiPoolingConv(7, 6, "align", samples)([expected["features"], rois]), expected[f"sampling_{samples}"])


@pytest.mark.parametrize("sampling", ["tf1", "tf2", "align"])
def test_empty_and_stray_rois_are_finite(sampling):
    features, rois = tf.constant(FEATURES[:1]), np.array([[[3, 3, 0, 0], [99, 99, 5, 5], [-50, -50, 3, -3]]], "float32")
    with tf.GradientTape() as tape:
        tape.watch(features)
        pooled = RoiPoolingConv(7, 3, sampling)([features, rois])
    gradient = tape.gradient(pooled, features).numpy()
    assert np.isfinite(pooled).all() and np.isfinite(gradient).all() and gradient.any()


def test_coordinates_stay_exact_under_bfloat16():
    features = (np.arange(700) == 601).astype("float32").reshape(1, 1, 700, 1)
    pooled = RoiPoolingConv(2, 1, dtype="mixed_bfloat16")([features, np.array([[[601, 0, 1, 1]]], "float32")])
    assert (pooled.numpy() == 1).all()
