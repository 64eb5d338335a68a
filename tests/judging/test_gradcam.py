"""Grad-CAM against its definition, written out with a gradient tape."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import resnet_keras as rk
from resnet_keras.applications.building import application
from resnet_keras.utils.resizing import prepare
from tests.helpers import TINY, TINY_BASIC, assert_close, finish, pixels, randomise, start_jax, tiny

IMAGE = pixels(224, 224)[0].astype("uint8")


def by_definition(backbone, layer, logits_of, batch, index):
    both = keras.Model(backbone.input, [backbone.get_layer(layer).output, backbone.output])
    with tf.GradientTape() as tape:
        features, last = both(batch)
        score = logits_of(last)[0, index]
    heat = np.maximum(np.sum(features[0] * np.mean(tape.gradient(score, features), (0, 1, 2)), -1), 0)
    return heat / heat.max()


@pytest.mark.parametrize(("stage", "layer"), [("C1", "conv1_relu"), ("C3", "res3a_relu"), (None, "res5a_relu")])
@pytest.mark.parametrize("ending", ["in the dense layer", "apart"])
def test_a_nested_backbone_with_a_deep_head(stage, layer, ending):
    backbone = tiny(include_top=False)
    hidden = [layers.Flatten(), layers.Dense(8, "tanh"), layers.Dropout(0.5), layers.BatchNormalization()]
    last = layers.Dense(3, None if ending == "apart" else "softmax")
    head = keras.Sequential(
        [*hidden, last, *([layers.Softmax(), layers.Activation("linear")] if ending == "apart" else [])]
    )
    model = randomise(keras.Sequential([keras.Input((224, 224, 3)), layers.RandomFlip(), backbone, head]))
    batch = np.float32(prepare(IMAGE, backbone.get_layer("preprocessing").pixels, (224, 224, 3)))[None]

    def logits_of(x):
        for one in hidden:
            x = one(x)
        return x @ last.kernel + last.bias

    for index in range(3):
        assert_close(
            rk.activation_map(model, IMAGE, index, stage), by_definition(backbone, layer, logits_of, batch, index), 1e-3
        )


def test_a_picture_of_several_classes_shows_the_map_of_each():
    model = tiny(classes=["cat", "cow", "dog"])
    _, *panels = rk.plots.activation_map(model, IMAGE, ["dog", 0], "C3").axes
    assert [panel.get_title() for panel in panels] == ["dog", "cat"]
    for panel, index in zip(panels, (2, 0), strict=True):
        assert_close(panel.images[-1].get_array(), rk.activation_map(model, IMAGE, index, "C3"))


def test_a_single_unit_has_two_classes():
    model = tiny(classes=1, classifier_activation="sigmoid")
    kernel, _ = model.layers[-1].get_weights()
    model.layers[-1].set_weights([kernel, np.array([-20.0])])
    low, high = (rk.activation_map(model, IMAGE, index, "C3") for index in (0, 1))
    assert np.array_equal(rk.activation_map(model, IMAGE, stage="C3"), low)
    assert (low + high).all() and not (low * high).any()


@pytest.mark.parametrize("variant", ["keras-applications", "torchvision"])
def test_a_model_that_takes_normalised_input_is_asked_for_its_pixels(variant):
    backbone = application(TINY, variant)(False, None, pooling="avg")
    dense = layers.Dense(2)
    model = randomise(keras.Sequential([backbone, dense]))
    with pytest.raises(ValueError, match="pixels='caffe'"):
        rk.activation_map(model, IMAGE)
    batch = rk.applications.preprocess_input(np.float32(IMAGE[None]))
    expected = by_definition(backbone, "conv5_block1_out", dense, batch, np.argmax(model(batch)))
    assert_close(rk.activation_map(model, IMAGE, pixels="caffe"), expected)

    image = keras.Input((224, 224, 3))
    with_its_own = keras.Model(image, model(rk.applications.preprocess_input(image)))
    assert_close(rk.activation_map(with_its_own, IMAGE), expected)


def test_the_map_lies_on_the_cat(pretrained):
    cat = keras.utils.load_img(rk.SAMPLE_PHOTO, target_size=(100, 130))
    scene = np.full((236, 236, 3), 128, np.uint8)
    scene[130:230, :130] = cat
    row, column = divmod(rk.activation_map(pretrained, scene, "tabby").argmax(), 7)
    assert row >= 4 and column <= 3


def test_bad_arguments_are_named():
    model = tiny(classes=["cat", "dog"])
    for arguments, cause in (((2,), "below"), (("cow",), "none"), ((0, "C6"), "stage")):
        with pytest.raises(ValueError, match=cause):
            rk.activation_map(model, IMAGE, *arguments)
    with pytest.raises(ValueError, match="a score for each class"):
        rk.activation_map(tiny(include_top=False), IMAGE)


@pytest.mark.slow
def test_jax_gives_the_same_map(tmp_path):
    code = (
        "import sys, numpy as np, resnet_keras as rk; from tests.helpers import TINY_BASIC, tiny;"
        "np.save(sys.argv[1], rk.activation_map(tiny(depth=TINY_BASIC), rk.SAMPLE_PHOTO))"
    )
    finish(start_jax(code, tmp_path / "map.npy"))
    assert_close(np.load(tmp_path / "map.npy"), rk.activation_map(tiny(depth=TINY_BASIC), rk.SAMPLE_PHOTO), 1e-3)
