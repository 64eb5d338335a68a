"""A `preprocess_input` or `/ 255` in front of a model that normalises its input itself."""

import warnings

import keras
import numpy as np
import pytest
from keras import layers
from keras.applications import imagenet_utils

import resnet_keras as rk
from tests.helpers import assert_close, pixels, tiny

LEFTOVERS = {
    "caffe": imagenet_utils.preprocess_input,
    "torch": lambda x: imagenet_utils.preprocess_input(x, mode="torch"),
    "-1..1": lambda x: imagenet_utils.preprocess_input(x, mode="tf"),
    "Lambda": lambda x: layers.Lambda(imagenet_utils.preprocess_input)(x),
    "our own": lambda x: rk.Preprocessing(name="first")(x),
    "division": lambda x: x / 255,
    "nested": lambda x: keras.Sequential([layers.RandomFlip(), layers.Rescaling(1 / 255)])(x),
    "Normalization": lambda x: layers.Normalization(mean=[120] * 3, variance=[3600] * 3)(x),
}


def behind(step):
    return keras.Model(image := keras.Input((41, 64, 3)), tiny()(step(image)))


@pytest.mark.parametrize("name", LEFTOVERS)
def test_what_the_graph_shows_is_refused(name, tmp_path):
    model = behind(LEFTOVERS[name])
    for use in (
        lambda: rk.classify(model, rk.SAMPLE_PHOTO),
        lambda: rk.Predictor(model),
        lambda: rk.optimize(model),
        lambda: rk.export(model, tmp_path / "m.onnx"),
        lambda: tiny(input_tensor=LEFTOVERS[name](keras.Input((41, 64, 3)))),
    ):
        with pytest.raises(ValueError, match="normalises its input twice"):
            use()


@pytest.mark.parametrize("step", [layers.RandomBrightness(0.9), layers.Resizing(41, 64), lambda x: x + 0])
def test_steps_that_keep_pixels_are_no_leftovers(step):
    expected = rk.classify(tiny(input_shape=(41, 64, 3)), rk.SAMPLE_PHOTO)[0][0]
    assert rk.classify(behind(step), rk.SAMPLE_PHOTO)[0][0].score == pytest.approx(expected.score, rel=1e-4)


@pytest.mark.filterwarnings("error:this model takes RGB")
@pytest.mark.parametrize(
    ("step", "undo"),
    [(lambda x: x * 255, lambda x: x / 255), (lambda x: x / 257, lambda x: x * 257), (lambda x: x[..., ::-1],) * 2],
)
def test_a_model_for_other_input_runs_on_arrays_but_not_on_photos(step, undo):
    model = behind(step)
    assert_close(rk.Predictor(model)(undo(pixels())), tiny()(pixels()))
    with pytest.raises(ValueError, match="does not take RGB"):
        rk.classify(model, rk.SAMPLE_PHOTO)


def fit(model):
    model.compile("sgd", "mse", jit_compile=False)
    return lambda x: model.fit(x, np.ones((len(x), 5)), verbose=0)


def predict_nested(model):
    model = keras.Sequential([keras.Input((None, None, 3)), model])
    model.compile(jit_compile=False)
    return lambda x: model.predict(x, verbose=0)


@pytest.mark.parametrize("use", [lambda model: model, predict_nested, fit, rk.Predictor])
@pytest.mark.parametrize("spoil", [imagenet_utils.preprocess_input, lambda x: x / 255])
def test_what_only_values_show_is_said_once(use, spoil):
    run = use(tiny())
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "this model takes RGB")

        def said():
            return sum("this model takes RGB" in str(warning.message) for warning in caught)

        for plain in (pixels(), 0 * pixels(), pixels() // 100):
            run(plain)
        assert said() == 0
        run(spoil(pixels()))
        run(spoil(pixels()))
        assert said() == 1


def test_the_watch_stays_out_of_compiled_and_exported_graphs(tmp_path):
    model = tiny()
    model.compile(jit_compile=True)
    assert_close(model.predict_on_batch(pixels()), model(pixels()))
    model.export(str(tmp_path / "saved"), verbose=False)
    assert b"PyFunc" not in (tmp_path / "saved" / "saved_model.pb").read_bytes()


def test_one_resnet_in_two_models_is_saved_as_each_feeds_it(tmp_path):
    base, image = tiny(), keras.Input((None, None, 3))
    plain = keras.Model(image, base(image))
    scaled = keras.Model(image, base(keras.Sequential([layers.Rescaling(255)])(image)))
    rk.save_weights(plain, tmp_path / "plain.h5")
    rk.save_weights(scaled, tmp_path / "scaled.h5")
    assert_close(rk.resnet(weights=tmp_path / "plain.h5")(pixels()), plain(pixels()))
    with pytest.raises(rk.WeightsError, match="how its images were preprocessed"):
        rk.resnet(weights=tmp_path / "scaled.h5")
