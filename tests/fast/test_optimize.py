import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import resnet_keras as rk
from resnet_keras.fast.folded import FoldedConv
from resnet_keras.fast.rewrite import rewrite
from tests.frcnn_models import detector, inputs
from tests.helpers import TINY, TINY_BASIC, V1_VARIANTS, assert_close, by_hand, pixels, randomise, tiny


def strided(model):
    layers = rewrite(model, "float32").layers
    return {layer.conv.name for layer in layers if isinstance(layer, FoldedConv) and layer.strides == (2, 2)}


def gradients(model, x, variables):
    with tf.GradientTape() as tape:
        loss = sum(tf.reduce_sum(tf.square(y)) for y in keras.tree.flatten(model(x, training=True)))
    return tape.gradient(loss, variables)


@settings(max_examples=12)
@given(
    st.sampled_from(V1_VARIANTS),
    st.sampled_from([TINY, TINY_BASIC]),
    st.sampled_from([32, 16]),
    st.sampled_from(["C4", ("C3", "C5"), "C5"]),
    st.integers(20, 70),
)
def test_same_outputs_and_gradients(variant, depth, output_stride, outputs, height):
    model = tiny(variant, depth=depth, outputs=outputs, output_stride=output_stride)
    fast, x, variables = rk.optimize(model), pixels(height, 91 - height), model.trainable_weights
    assert {id(weight) for weight in fast.weights} == {id(weight) for weight in model.weights}
    assert_close(fast(x), model(x))
    assert_close(gradients(fast, x, variables), gradients(model, x, variables))


def test_strides_move_only_where_nothing_else_reads_the_map():
    assert strided(by_hand()) == {"conv1", "res2b_branch2b", "res3a_branch2b", "res4b_branch2b"}
    assert {"res2b_branch2b", "res4a_branch2a"} < strided(tiny("keras-frcnn", outputs=("C3", "C4")))


def test_a_conv_with_two_readers_is_not_folded():
    image = keras.Input((None, None, 3))
    x = layers.Conv2D(4, 3)(image)
    model = randomise(keras.Model(image, rk.FixedBatchNormalization()(x) * 2 + x))
    assert not any(isinstance(layer, FoldedConv) for layer in rewrite(model, "float32").layers)
    assert_close(rk.optimize(model)(pixels()), model(pixels()))


def test_live_norms_are_folded_only_while_frozen():
    model = tiny(norm="batch", trainable=(5,))
    fast = rk.optimize(model)
    assert sum(isinstance(layer, layers.BatchNormalization) for layer in rewrite(model, "float32").layers) == 4
    assert_close(fast(pixels(), training=True), model(pixels(), training=True))
    rk.set_trainable(model, True)
    with pytest.raises(ValueError, match=r"call rk\.optimize again"):
        fast(pixels(), training=True)


def test_nested_models_with_the_same_layer_names():
    image = keras.Input((None, None, 3))
    inner = keras.Sequential([keras.Input((None, None, 3)), tiny(seed=1), layers.Dropout(0.5)])
    model = keras.Model(image, {"sum": tiny()(image) + inner(image), "again": inner(255 - image)})
    assert_close(rk.optimize(model)(pixels()), model(pixels()))
    assert_close(rk.Predictor(model)(pixels()), model(pixels()))


def test_saving_it_saves_the_original(tmp_path):
    fast = rk.optimize(model := tiny())
    fast.compile("adam", "mse")
    checkpoint = keras.callbacks.ModelCheckpoint(str(tmp_path / "m.keras"))
    fast.fit(pixels(), np.ones((2, 5)), callbacks=[checkpoint], verbose=0)
    rk.save_weights(fast, tmp_path / "w.h5")
    for again in (keras.saving.load_model(tmp_path / "m.keras"), rk.resnet(weights=tmp_path / "w.h5")):
        assert_close(again(pixels()), model(pixels()))
    assert_close(rk.split(fast)[0](pixels()), rk.split(model)[0](pixels()))


FORMS = {
    "alone": lambda: rk.optimize(tiny()),
    "nested": lambda: keras.Sequential([keras.Input((None, None, 3)), layers.RandomFlip(), rk.optimize(tiny())]),
    "sequential": lambda: rk.optimize(keras.Sequential([keras.Input((None, None, 3)), tiny(), layers.Dropout(0.1)])),
}


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
@pytest.mark.parametrize("form", FORMS)
def test_keras_saves_it_in_any_form(form, name, tmp_path):
    model = FORMS[form]()
    keras.saving.save_model(model, tmp_path / name)
    again = keras.saving.load_model(tmp_path / name)
    assert type(again) is type(model)
    assert_close(again(pixels(), training=False), tiny()(pixels()))
    assert_close(rk.resnet(weights=tmp_path / name)(pixels()), tiny()(pixels()))


def test_training_goes_on_from_a_saved_one_as_if_it_had_never_stopped(tmp_path):
    fast, batch = rk.optimize(tiny()), (pixels(), np.ones((2, 5)))
    fast.compile("adam", "mse")
    fast.train_on_batch(*batch)
    fast.save(tmp_path / "m.keras")
    again = keras.saving.load_model(tmp_path / "m.keras")
    assert_close(again.optimizer.variables, fast.optimizer.variables, 0)
    for model in (fast, again):
        model.train_on_batch(*batch)
    assert_close(again(pixels()), fast(pixels()), 1e-3)


def test_a_layer_that_is_added_later_is_never_ignored():
    fast = FORMS["sequential"]()
    fast.add(layers.Dense(3))
    with pytest.raises(ValueError, match=r"call rk\.optimize again"):
        fast(pixels())
    assert rk.optimize(fast)(pixels()).shape == (2, 3)


def test_its_weight_file_is_the_originals(tmp_path):
    rk.optimize(tiny()).save_weights(tmp_path / "w.weights.h5")
    (blank := tiny(seed=1)).load_weights(tmp_path / "w.weights.h5")
    assert_close(blank.get_weights(), tiny().get_weights(), 0)


@pytest.mark.parametrize("form", FORMS)
def test_it_never_runs_the_layers_that_it_folded(form, monkeypatch):
    model, expected = FORMS[form](), tiny()(pixels())
    monkeypatch.setattr(rk.FixedBatchNormalization, "call", None)
    assert_close(model.predict_on_batch(pixels()), expected)


@pytest.mark.slow
def test_keras_applications():
    model = randomise(keras.applications.ResNet50(weights=None, include_top=False))
    assert_close(rk.Predictor(model)(pixels() / 255), model(pixels() / 255))


def test_the_frcnn_parts():
    model = randomise(detector())
    fast, variables = rk.optimize(model), model.trainable_weights
    assert fast.output_names == model.output_names
    assert_close(gradients(fast, inputs(), variables), gradients(model, inputs(), variables))


@pytest.mark.filterwarnings("ignore:this machine has no hardware")
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_training_it_trains_the_original(precision):
    model, x, y = tiny(trainable=(4, 5)), pixels(), np.ones((2, 5))
    fast, stem = rk.optimize(model, precision), model.get_layer("conv1").kernel.numpy()
    assert fast(x).dtype == "float32"
    assert_close(fast(x), model(x), 0.05)
    before = np.square(model(x) - y).mean()
    fast.compile(keras.optimizers.Adam(1e-3), "mse")
    fast.fit(x, y, epochs=25, verbose=0)
    assert isinstance(fast.optimizer, keras.optimizers.LossScaleOptimizer) == (precision == "float16")
    assert np.square(model(x) - y).mean() < before / 2
    assert np.array_equal(stem, model.get_layer("conv1").kernel)
