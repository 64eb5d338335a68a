"""The layers before and after a ResNet come back exactly, or the file is refused."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers

import resnet_keras as rk
from resnet_keras_cli import run
from tests.helpers import assert_close, pixels, randomise, tiny
from tests.training import jobs

X = pixels(40, 48)
FRONTS = [
    lambda: layers.Resizing(36, 44),
    lambda: layers.Resizing(40, 40, "nearest", crop_to_aspect_ratio=True),
    lambda: layers.UpSampling2D(2),
    lambda: layers.CenterCrop(34, 36),
    lambda: layers.RandomCrop(33, 33),
    lambda: layers.RandomFlip(),
    lambda: layers.RandomRotation(0.1),
    lambda: layers.Rescaling(1 / 255),
    lambda: layers.Normalization(mean=[0.4, 0.5, 0.3], variance=[0.2, 0.1, 0.3]),
]
POOLS = [
    lambda: [layers.GlobalAveragePooling2D()],
    lambda: [layers.GlobalMaxPooling2D(keepdims=True), layers.Flatten()],
    lambda: [layers.Flatten()],
    lambda: [layers.AveragePooling2D(2, padding="same"), layers.Flatten()],
]
HIDDEN = [
    lambda: layers.Dense(6, "relu"),
    lambda: layers.Dense(6, use_bias=False),
    lambda: layers.Dropout(0.3),
    lambda: layers.BatchNormalization(epsilon=0.01),
    lambda: layers.LayerNormalization(center=False),
    lambda: layers.LeakyReLU(0.2),
    lambda: layers.PReLU(),
    lambda: layers.Activation("gelu"),
]
ENDINGS = [lambda: [layers.Dense(3, "sigmoid")], lambda: [layers.Dense(3), layers.Softmax()], lambda: [layers.Dense(3)]]


@pytest.fixture(scope="module")
def base():
    return tiny("keras-applications", include_top=False, include_preprocessing=False)


def around(base, before, after):
    return randomise(keras.Sequential([keras.Input(X.shape[1:]), *before, base, *after]))


def tutorial(base):
    head = [layers.Flatten(), layers.Dense(8, "relu"), layers.Dropout(0.5), layers.BatchNormalization()]
    before = [layers.RandomFlip(), layers.Resizing(36, 44), layers.Rescaling(1 / 255)]
    return around(base, before, [*head, layers.Dense(3, "softmax")])


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(FRONTS), max_size=3, unique=True),
    st.sampled_from(POOLS),
    st.lists(st.sampled_from(HIDDEN), max_size=3),
    st.sampled_from(ENDINGS),
    st.sampled_from(["m.keras", "m.h5"]),
)
def test_any_plain_layers_come_back_and_survive_our_h5(base, tmp_path_factory, front, pool, hidden, ending, name):
    folder = tmp_path_factory.mktemp("plain")
    before = [make() for make in sorted(front, key=FRONTS.index)]
    model = around(base, before, [*pool(), *(make() for make in hidden), *ending()])
    model.save(folder / name)
    kinds = {type(layer) for layer in before}
    # Alone, that normalisation was clearly made for 0..1, so the file does not tell the scale.
    stated = {} if layers.Rescaling in kinds else {"pixels": "0..255"}
    if layers.Normalization in kinds and stated:
        with pytest.raises(rk.WeightsError, match="pixels="):
            rk.resnet(weights=folder / name)
        return
    ours = rk.resnet(weights=folder / name, **stated)
    rk.save_weights(ours, folder / "ours.h5")
    for again in (ours, rk.resnet(weights=folder / "ours.h5")):
        assert_close(again(X), model(X, training=False), 2e-4)


def test_a_rebuilt_model_serves_every_purpose(base, tmp_path):
    import onnxruntime

    model = tutorial(base)
    model.save(path := str(tmp_path / "m.keras"))
    ours, expected = rk.resnet(weights=path), np.asarray(model(X, training=False))
    assert_close(rk.optimize(ours)(X, training=False), expected)
    assert_close(rk.Predictor(ours)(X), expected)
    assert [found[0].index for found in rk.classify(ours, X)] == expected.argmax(axis=1).tolist()
    assert run(["convert", path, str(tmp_path / "new.keras")]) == run(["export", path, str(tmp_path / "m.onnx")]) == 0
    assert_close(keras.saving.load_model(tmp_path / "new.keras")(X, training=False), expected)
    assert_close(onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"image": X})[0], expected)
    tuned = rk.finetune(jobs.write_data(tmp_path) / "classes", tmp_path / "run", weights=path, epochs=1, size=32)
    assert {found.label for found in rk.classify(tuned, X)[0]} == {"blue", "red"}


def test_augmentation_acts_only_in_training(base, tmp_path):
    image, augment = keras.Input(X.shape[1:]), keras.Sequential([layers.RandomRotation(0.3), layers.RandomHue(0.3)])
    model = keras.Model(image, base(layers.Rescaling(1 / 255)(layers.RandomZoom(0.3)(augment(image)))))
    model.save(tmp_path / "m.keras")
    ours = rk.resnet(weights=tmp_path / "m.keras")
    ours.save(tmp_path / "ours.keras")
    for again in (ours, keras.saving.load_model(tmp_path / "ours.keras"), rk.resnet(weights=tmp_path / "ours.keras")):
        assert_close(again(X), model(X, training=False))
        assert not np.allclose(again(X, training=True), again(X))


def test_an_adapted_normalization_is_read_from_its_weights(base, tmp_path):
    normalization = layers.Normalization()
    normalization.adapt(X * [1, 0.8, 0.6])
    model = keras.Sequential([keras.Input(X.shape[1:]), normalization, base, *POOLS[0](), layers.Dense(3)])
    model.save(tmp_path / "m.keras")
    assert_close(rk.resnet(weights=tmp_path / "m.keras")(X), model(X))


def test_a_pool_is_global_only_if_it_covers_the_map(base, tmp_path):
    model = around(base, [], [layers.AveragePooling2D(1, 2), layers.Flatten(), layers.Dense(3)])
    model.save(tmp_path / "m.keras")
    assert_close(rk.resnet(weights=tmp_path / "m.keras", pixels="0..255")(X), model(X))


def test_tensorflows_activations_and_kerass_resizing_operation(base, tmp_path):
    image = keras.Input(X.shape[1:])
    x = layers.GlobalAveragePooling2D()(base(keras.ops.image.resize(image, (64, 36)) / 255))
    model = randomise(keras.Model(image, layers.Dense(3, tf.nn.softmax)(layers.Dense(8, tf.nn.relu)(x))))
    model.save(tmp_path / "m.keras")
    assert_close(rk.resnet(weights=tmp_path / "m.keras")(X), model(X))


def test_a_function_that_changes_the_size_is_refused_whatever_its_script_is_called(tmp_path):
    base = tiny(include_top=False, include_preprocessing=False, input_shape=(40, 40, 3))
    for size, code, message in [(40, "x / 255", "pixels="), (48, "x[:, 4:44, 4:44]", "changes the size")]:
        step = layers.Lambda(eval(compile(f"lambda x: {code}", "crop_disease/train.py", "eval")))
        keras.Sequential([keras.Input((size, size, 3)), step, base]).save(tmp_path / "m.h5")
        with pytest.raises(rk.WeightsError, match=message):
            rk.resnet(weights=tmp_path / "m.h5")


@pytest.mark.parametrize("is_in_front", [True, False])
def test_a_layer_that_bare_weights_only_list_is_not_dropped(is_in_front, base, tmp_path):
    before, after = ([layers.ZeroPadding2D(9)], []) if is_in_front else ([], [layers.MaxPooling2D()])
    around(base, before, [*after, *POOLS[0](), layers.Dense(3)]).save_weights(tmp_path / "m.weights.h5")
    with pytest.raises(rk.WeightsError, match="zero_padding2d" if is_in_front else "max_pooling2d"):
        rk.resnet(weights=tmp_path / "m.weights.h5", pixels="0..255")


@pytest.mark.parametrize("order", [1, -1])
def test_a_top_is_not_loaded_behind_another_pool(order, base, tmp_path):
    pools = [layers.GlobalAveragePooling2D(), layers.GlobalMaxPooling2D()][::order]
    saved, other = (around(base, [], [pool, layers.Dense(3)]) for pool in pools)
    saved.save(tmp_path / "m.keras")
    with pytest.raises(rk.WeightsError, match="trained on pooling="):
        rk.load_weights(other, tmp_path / "m.keras")


def preprocess_input(x):
    return x / 255


def test_a_function_is_not_known_by_its_name(base, tmp_path):
    model = around(base, [layers.Lambda(preprocess_input)], [*POOLS[0](), layers.Dense(3)])
    model.save(tmp_path / "m.keras")
    with pytest.raises(rk.WeightsError, match=r"pixels='0\.\.1'"):
        rk.resnet(weights=tmp_path / "m.keras")
    assert_close(rk.resnet(weights=tmp_path / "m.keras", pixels="0..1")(X), model(X))


def test_stated_facts_may_not_contradict_the_file(base, tmp_path):
    around(base, [layers.Rescaling(1 / 255)], [*POOLS[0](), layers.Dense(3)]).save(path := tmp_path / "m.keras")
    with pytest.raises(rk.WeightsError, match="leave out pixels"):
        rk.resnet(weights=path, pixels="caffe")
    with pytest.raises(rk.WeightsError, match="pooling='avg', not 'max'"):
        rk.resnet(weights=path, include_top=True, pooling="max")


@pytest.fixture(scope="module")
def changed(base, tmp_path_factory):
    """Writes the tutorial's model with other settings for its first layer of a kind."""
    folder = tmp_path_factory.mktemp("changed")
    tutorial(base).save(folder / "good.keras")

    def write(kind, **changes):
        with zipfile.ZipFile(folder / "good.keras") as good, zipfile.ZipFile(folder / "m.keras", "w") as new:
            config = json.loads(good.read("config.json"))
            entry = next(entry for entry in config["config"]["layers"] if entry["class_name"] == kind)
            entry["config"] |= changes
            new.writestr("config.json", json.dumps(config))
            new.writestr("model.weights.h5", good.read("model.weights.h5"))
        return folder / "m.keras"

    return write


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("Dense", {"units": 10**10}, "unlike its config"),
        ("Dense", {"activation": {"class_name": "function", "config": "mine"}}, "has the activation"),
        ("Dense", {"lora_rank": 4}, "lora_rank=4"),
        ("Resizing", {"height": 10**6}, "past the limit of 4,096"),
        ("Resizing", {"height": 4096, "width": 4096}, "reads 512 features"),
        ("Dropout", {"rate": 7}, "cannot be rebuilt"),
        ("Flatten", {"data_format": "channels_first"}, "data_format"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(changed, kind, changes, message):
    with pytest.raises(rk.WeightsError, match=message):
        rk.resnet(weights=changed(kind, **changes))


def test_a_setting_of_tf_keras_that_changes_nothing(changed):
    assert rk.resnet(weights=changed("RandomFlip", rng_type="stateful"))(X).shape == (2, 3)


SETTINGS = [("Dense", "units"), ("Dense", "use_bias"), ("Resizing", "height"), ("Resizing", "interpolation")]
SETTINGS += [("BatchNormalization", "axis"), ("BatchNormalization", "epsilon"), ("Rescaling", "scale")]
SETTINGS += [("Dropout", "noise_shape"), ("RandomFlip", "mode")]


@given(st.sampled_from(SETTINGS), st.sampled_from([None, -1, 0, 2.5, 10**12, "x", [], [1, [2]], {"a": 1}]))
def test_any_setting_gives_a_model_or_a_refusal(changed, setting, value):
    kind, key = setting
    try:
        model = rk.resnet(weights=changed(kind, **{key: value}))
    except rk.WeightsError:
        return
    assert model(X, training=False).shape == (2, 3)


def test_images_may_grow_only_so_much(base, tmp_path):
    model = keras.Sequential([keras.Input((None, None, 3)), layers.UpSampling2D(8), layers.UpSampling2D(8), base])
    model.save(tmp_path / "m.keras")
    with pytest.raises(rk.WeightsError, match="enlarging images 32 times"):
        rk.resnet(weights=tmp_path / "m.keras")
