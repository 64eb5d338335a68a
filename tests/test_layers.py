import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from tests.helpers import assert_close, pixels, randomise, tiny


@given(seed=st.integers(0, 999), axis=st.sampled_from([-1, 1, 3]), training=st.booleans())
def test_fixed_norm_follows_the_formula(seed, axis, training):
    random = np.random.default_rng(seed)
    x = random.normal(size=(2, 3, 4, 3)).astype("float32")
    layer = rk.FixedBatchNormalization(0.01, axis)
    layer.build(x.shape)
    values = random.uniform(0.1, 2, (4, 3))
    layer.set_weights(list(values))
    gamma, beta, mean, variance = values.reshape((4, 3, 1, 1) if axis == 1 else (4, 3))
    assert_close(layer(x, training=training), (x - mean) / np.sqrt(variance + 0.01) * gamma + beta, 1e-5)


def test_fixed_norm_never_learns_but_passes_gradients():
    layer = rk.FixedBatchNormalization()
    model = randomise(keras.Sequential([keras.Input((3,)), keras.layers.Dense(3), layer]))
    model.trainable = False
    model.trainable = True
    before = model.get_weights()
    model.compile("sgd", "mse")
    model.train_on_batch(np.ones((2, 3)), np.ones((2, 3)))
    moved = [not np.array_equal(*pair) for pair in zip(before, model.get_weights(), strict=True)]
    assert moved == [True, True, False, False, False, False]


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_fixed_norm_keeps_large_statistics_under_mixed_precision(policy):
    layer = rk.FixedBatchNormalization(dtype=policy)
    layer.build((1, 1))
    layer.set_weights([np.array([value]) for value in (1.0, 0.0, 601.0, 1e6)])
    y = layer(tf.constant([[611.0]]))
    assert y.dtype.name == policy.removeprefix("mixed_")
    assert_close(tf.cast(y, tf.float32), np.array([[0.01]]), 1e-2)


def test_preprocessing_equals_that_of_keras():
    x, utils = pixels(), keras.applications.imagenet_utils
    assert_close(rk.Preprocessing("imagenet")(x.astype("uint8")), utils.preprocess_input(x.copy(), mode="torch"), 1e-6)
    assert_close(rk.Preprocessing("resnet50.classic")(x), utils.preprocess_input(x.copy()), 1e-6)


def test_preprocessing_can_be_read_from_a_weight_file(tmp_path):
    rk.save_weights(tiny("keras-frcnn"), tmp_path / "w.h5")
    assert_close(rk.Preprocessing(tmp_path / "w.h5")(pixels()), pixels()[..., ::-1] - [103.939, 116.779, 123.68])
