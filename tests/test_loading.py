import keras
import pytest
from keras import layers

import resnet_keras as rk
from tests.helpers import TINY_BASIC, TINY_DEEPER, assert_close, by_hand, pixels, randomise, tiny


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "w.h5"
    rk.save_weights(tiny("keras-frcnn", classes=list("abcde")), path)
    return path


def test_own_layers_and_a_left_out_top_are_reported(path):
    model = by_hand(head=[layers.GlobalAveragePooling2D(), layers.Dense(2, name="<b>mine")])
    report = rk.load_weights(model, path, new_head=True)
    assert (len(report.loaded), report.left, report.unused, report.adapted) == (46, ["<b>mine"], ["fc5"], {})
    assert "left as it was  1   <b>mine" in str(report)
    assert "&lt;b&gt;mine" in report._repr_html_()


def test_left_out_stages_are_no_error(path):
    assert "res5a_branch1" in rk.load_weights(tiny("keras-frcnn", outputs="C4"), path).unused


def test_fills_a_subclassed_model(path):
    class Mine(keras.Model):
        def __init__(self):
            super().__init__()
            self.body = by_hand()

    model = Mine()
    rk.load_weights(model, path)
    assert_close(model.body(pixels()), tiny("keras-frcnn", include_top=False, include_preprocessing=False)(pixels()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variant": "torchvision"}, r"stride on: 1x1, against 3x3.*variant='keras-frcnn'.*force=True"),
        ({"variant": "keras-2.2"}, "stem pool: valid, against pad 1"),
        ({"variant": "keras-applications"}, "epsilon: 0.001"),
        ({"depth": TINY_DEEPER}, r"stage 4 has 2 blocks, against 3\). rk.resnet\(weights="),
        ({"depth": TINY_BASIC}, "blocks of 3 convs, against 2"),
        ({"classes": 7}, r"fc5 \(128, 5\) and \(5,\) does not fit.*new_head=True"),
    ],
)
def test_another_network_is_refused(arguments, message, path):
    with pytest.raises(rk.WeightsError, match=message):
        rk.load_weights(tiny(**{"variant": "keras-frcnn"} | arguments), path)


def test_force_moves_biases_into_the_norms(tmp_path):
    source, model = tiny("mask-rcnn"), tiny("keras-resnet-0.1", seed=1)
    rk.save_weights(source, tmp_path / "w.h5")
    assert "bias moved" in rk.load_weights(model, tmp_path / "w.h5", force=True).adapted["conv1"]
    for layer in model.layers:
        if isinstance(layer, rk.FixedBatchNormalization):
            layer.epsilon = 1e-3
    assert_close(model(pixels()), source(pixels()))


def test_a_new_head_is_kept_when_asked_for(path):
    for classes in (5, 7):
        assert rk.load_weights(tiny("keras-frcnn", classes=classes), path, new_head=True).left == [f"fc{classes}"]


@pytest.mark.parametrize(("classes", "kept"), [(None, True), (5, True), (list("abcde"), True), (list("vwxyz"), False)])
def test_the_top_is_new_where_the_classes_differ(classes, kept, path):
    model = rk.resnet(weights=path, classes=classes)
    assert model.layers[-1].bias.numpy().any() == kept
    assert rk.classify(model, pixels())[0][0].label in ("abcde" if kept else "vwxyz")


def test_arguments_that_contradict_the_file(path):
    with pytest.raises(rk.WeightsError, match="depth 20, not 50"):
        rk.ResNet50(path)
    with pytest.raises(rk.WeightsError, match="needs variant='keras-frcnn'"):
        rk.resnet(weights=path, variant="torchvision")


def test_models_without_exactly_one_resnet(path):
    image = keras.Input((None, None, 3))
    with pytest.raises(rk.WeightsError, match="more than one ResNet"):
        rk.load_weights(keras.Model(image, [by_hand()(image), by_hand()(image)]), path)
    with pytest.raises(rk.WeightsError, match="no built ResNet layers"):
        rk.load_weights(keras.Model(image, layers.Dense(1)(image)), path)


def test_fills_keras_applications_too(tmp_path):
    source = randomise(rk.ResNet50(None, "keras-applications", include_preprocessing=False))
    rk.save_weights(source, tmp_path / "w.h5")
    theirs = keras.applications.ResNet50(weights=None)
    assert not rk.load_weights(theirs, tmp_path / "w.h5").left
    assert_close(theirs(pixels(224, 224, 1) / 255), source(pixels(224, 224, 1) / 255))
