"""Programs for keras.applications give the same numbers with only their import changed."""

import inspect

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import resnet_keras as rk
from resnet_keras import applications
from resnet_keras.applications.building import application
from tests.helpers import TINY, assert_close, pixels, randomise, tiny

Tiny = application(TINY, "keras-applications")
PHOTOS = pixels(64, 64)


@pytest.fixture(scope="module")
def shared_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("applications") / "random.weights.h5"
    randomise(keras.applications.ResNet50(include_top=False, weights=None)).save_weights(path)
    return str(path)


def transfer_learning(library, weights):
    base = library.ResNet50(include_top=False, weights=weights, input_shape=(64, 64, 3))
    for layer in base.layers[:-10]:
        layer.trainable = False
    for layer in base.layers:
        layer.trainable = layer.trainable or layer.name.startswith("conv5_block2")
    head = layers.Dense(2, kernel_initializer=keras.initializers.RandomNormal(seed=1))
    model = keras.Sequential([base, layers.GlobalAveragePooling2D(), head])
    model.compile(keras.optimizers.SGD(1e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(library.preprocess_input(PHOTOS.copy()), np.array([0, 1]), epochs=2, shuffle=False, verbose=0)
    return [model(library.preprocess_input(PHOTOS.copy())), *base.get_layer("conv5_block2_2_bn").get_weights()]


def feature_extraction(library, weights):
    model = library.ResNet50(False, weights, pooling="max")
    return model.predict(library.preprocess_input(PHOTOS.copy()), verbose=0)


def grad_cam(library, weights):
    base = library.ResNet50(include_top=False, weights=weights, pooling="avg")
    both = keras.Model(base.input, [base.get_layer("conv4_block6_out").output, base.output])
    with tf.GradientTape() as tape:
        features, scores = both(library.preprocess_input(PHOTOS.copy()))
        score = scores[:, 7]
    return features[0] @ tf.reduce_mean(tape.gradient(score, features), (0, 1, 2))[:, None]


def segmentation_encoder(library, weights):
    image = keras.Input((64, 64, 3))
    encoder = library.ResNet50(include_top=False, weights=weights, input_tensor=library.preprocess_input(image))
    x = encoder.get_layer("conv4_block6_2_relu").output
    for name in ("conv3_block4_out", "conv2_block3_out", "conv1_relu"):
        x = layers.Concatenate()([layers.UpSampling2D()(x), encoder.get_layer(name).output])
        x = layers.Conv2D(4, 1, kernel_initializer=keras.initializers.RandomNormal(seed=2))(x)
    return keras.Model(image, x)(PHOTOS)


@pytest.mark.slow
@pytest.mark.parametrize("program", [transfer_learning, feature_extraction, grad_cam, segmentation_encoder])
def test_a_program_gives_the_same_numbers(program, shared_weights):
    assert_close(program(applications, shared_weights), program(keras.applications.resnet, shared_weights))


def described(layer):
    config = layer.get_config()
    if isinstance(layer, layers.InputLayer) or layer.name.startswith("max_pooling2d"):
        del config["name"]  # Keras numbers these.
    return type(layer), config


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ResNet50", "ResNet152", "ResNet50V2"])
def test_arguments_and_layers_are_those_of_keras(name):
    functions = [getattr(library, name) for library in (applications, keras.applications)]
    ours, theirs = ([(p.name, p.default) for p in inspect.signature(f).parameters.values()] for f in functions)
    assert ours == theirs
    ours, theirs = (function(weights=None) for function in functions)
    assert ours.name == theirs.name
    assert list(map(described, ours.layers)) == list(map(described, theirs.layers))


@pytest.mark.parametrize("variant", ["torchvision", "keras-frcnn", "keras-applications"])
def test_other_weights_take_the_same_input(variant, tmp_path):
    original = tiny(variant)
    rk.save_weights(original, tmp_path / "other.h5")
    model = Tiny(weights=tmp_path / "other.h5", classes=5, classifier_activation=None, input_shape=(64, 64, 3))
    prepared, expected = applications.preprocess_input(PHOTOS.copy()), original(PHOTOS)
    assert model.get_layer("conv5_block1_out").output.shape == (None, 2, 2, 128)
    assert_close(model(prepared), expected)
    assert_close(rk.optimize(model)(prepared), expected)

    model.save(tmp_path / "again.keras")
    model.save_weights(tmp_path / "again.weights.h5")
    rk.save_weights(model, tmp_path / "again.h5")
    assert_close(keras.saving.load_model(tmp_path / "again.keras")(prepared), expected)
    for path in tmp_path.glob("again.*"):
        again = Tiny(weights=path, classes=5, classifier_activation=None, input_shape=(64, 64, 3))
        assert_close(again(prepared), expected)


def test_a_tuned_model_that_converts_its_input_opens_on_what_it_was_fed(tmp_path):
    base = application(TINY, "torchvision")(False, None, pooling="avg")
    model = randomise(keras.Sequential([keras.Input((64, 64, 3)), base, layers.Dense(3, "softmax")]))
    model.save(tmp_path / "tuned.keras")
    model.save_weights(tmp_path / "tuned.weights.h5")
    rk.save_weights(model, tmp_path / "tuned.h5")
    for path in tmp_path.glob("tuned.*"):
        with pytest.raises(rk.WeightsError, match="pixels="):
            rk.resnet(weights=path)
        assert_close(rk.resnet(weights=path, pixels="0..1")(PHOTOS), model(PHOTOS / 255))

    image = keras.Input((64, 64, 3))
    whole = keras.Model(image, model(applications.preprocess_input(image)))
    whole.save(tmp_path / "whole.keras")
    rk.save_weights(whole, tmp_path / "whole.h5")
    for path in tmp_path.glob("whole.*"):
        assert_close(rk.resnet(weights=path)(PHOTOS), whole(PHOTOS))


def test_depth_18_names_the_cat_on_the_input_of_keras(pretrained):
    photo = np.float32(keras.utils.load_img(rk.SAMPLE_PHOTO, target_size=(224, 224)))[None]
    scores = applications.ResNet18()(applications.preprocess_input(photo.copy()))
    assert_close(scores, pretrained(photo))
    (best,) = applications.decode_predictions(scores, top=3)
    assert ("n02124075", "Egyptian_cat") in [found[:2] for found in best]
    assert [found[2] for found in best] == sorted(np.ravel(scores))[:-4:-1]


def test_loading_is_strict(tmp_path):
    rk.save_weights(tiny(include_top=False), tmp_path / "bare.h5")
    rk.save_weights(tiny(), tmp_path / "five.h5")
    rk.save_weights(tiny("keras-v2"), tmp_path / "v2.h5")
    for name, cause in (("bare", "no top"), ("five", "classes=5"), ("v2", "V2")):
        with pytest.raises(rk.WeightsError, match=cause):
            Tiny(weights=tmp_path / f"{name}.h5")
    with pytest.raises(rk.WeightsError, match="depth"):
        applications.ResNet50(weights=tmp_path / "five.h5")
    with pytest.raises(ValueError, match="1000"):
        applications.decode_predictions(np.zeros(1000))
