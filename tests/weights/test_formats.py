"""Each layout, written here, opens as the network that it was written from."""

import json

import h5py
import keras
import numpy as np
import pytest

import resnet_keras as rk
from tests.helpers import TINY_BASIC, assert_close, pixels, randomise, tiny
from tests.reference import weights_of
from tests.weights import writing as w

FRCNN_RPN = {"rpn_conv1": [np.zeros((3, 3, 64, 8), "float32"), np.zeros(8, "float32")]}
LAYOUTS = {
    "Keras 1": ("keras-frcnn", lambda p, ws: w.classic(p, ws, ["avg_pool"], None)),
    "Keras 1, Theano": ("keras-frcnn", lambda p, ws: w.classic(p, ws, ["avg_pool"], None, theano=True)),
    "Keras 1, nested": ("keras-frcnn", lambda p, ws: w.classic(p, ws, [], None, nest="resnet50")),
    "Keras 2.1": ("keras-frcnn", lambda p, ws: w.classic(p, ws, ["avg_pool"], "2.1.5")),
    "Keras 2.2": ("keras-2.2", lambda p, ws: w.classic(p, ws, ["pool1_pad"])),
    "keras-resnet": ("keras-resnet", lambda p, ws: w.classic(p, ws, ["pool1"])),
    "keras-resnet 0.1": ("keras-resnet-0.1", lambda p, ws: w.classic(p, ws, ["pool1", "padding_conv1"])),
    "tf.keras": ("keras-applications", lambda p, ws: w.classic(p, w.renamed(ws, "apps"))),
    "tf.keras, nested": ("keras-applications", lambda p, ws: w.classic(p, w.renamed(ws, "apps"), nest="base")),
    "named groups": ("keras-applications", lambda p, ws: w.by_class(p, w.renamed(ws, "apps"), True)),
    "unnamed groups": ("keras-applications", lambda p, ws: w.by_class(p, w.shortcut_first(ws), False)),
    "keras-hub": ("torchvision", lambda p, ws: w.by_class(p, w.renamed(ws, "hub"), True)),
    "keras-hub, unnamed": ("torchvision", lambda p, ws: w.by_class(p, w.shortcut_first(ws), False)),
    "transformers": ("torchvision", lambda p, ws: w.safe(p, w.state_dict(ws, "transformers"))),
}


def as_published(variant="torchvision", **arguments):
    """With ImageNet's top, which shows that it was fed its writer's pixels."""
    return tiny(variant, classes=1000, **arguments)


def opened(path, **arguments):
    return rk.resnet(weights=path, classifier_activation=None, **arguments)(pixels())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_opens_whatever_the_file_is_called(layout, tmp_path):
    variant, write = LAYOUTS[layout]
    model = as_published(variant)
    assert_close(opened(write(tmp_path / "download.bin", weights_of(model))), model(pixels()))


def test_two_conv_blocks_without_names(tmp_path):
    model = as_published(depth=TINY_BASIC)
    assert_close(opened(w.by_class(tmp_path / "w", w.shortcut_first(weights_of(model)), False)), model(pixels()))


@pytest.mark.parametrize(
    ("variant", "signs", "extra", "feed"),
    [
        ("keras-frcnn", [], FRCNN_RPN, lambda x: x - [103.939, 116.779, 123.68]),
        ("mask-rcnn", ["classification", "regression"], FRCNN_RPN, lambda x: x[..., ::-1] - [103.939, 116.779, 123.68]),
        (
            "mask-rcnn",
            ["res2a_out"],
            {"mrcnn_class_logits": [np.ones((9, 3)), np.ones(3)]},
            lambda x: x - [123.7, 116.8, 103.9],
        ),
    ],
)
def test_backbones_inside_detectors_get_their_detectors_pixels(variant, signs, extra, feed, tmp_path):
    model = tiny(variant, include_top=False, include_preprocessing=False)
    path = w.classic(tmp_path / "w.h5", weights_of(model) | extra, signs)
    assert_close(opened(path), model(feed(pixels())))
    other = tiny(variant, seed=1, include_top=False)
    rk.load_weights(other, path)
    assert_close(other(pixels()), model(feed(pixels())))


def test_numbered_blocks_match_by_position(tmp_path):
    model = as_published("keras-resnet")
    weights = {name.replace("4b_", "4b1_"): arrays for name, arrays in weights_of(model).items()}
    assert_close(opened(w.classic(tmp_path / "w.h5", weights, ["pool1"])), model(pixels()))


def test_a_bare_state_dict_is_not_guessed_at(tmp_path):
    model = tiny("pytorch-frcnn")
    path = w.safe(tmp_path / "model.safetensors", w.state_dict(weights_of(model)))
    with pytest.raises(rk.WeightsError, match="variant='torchvision' or variant='pytorch-frcnn'"):
        opened(path)
    assert_close(opened(path, variant="pytorch-frcnn"), model(pixels()))
    blank = tiny("pytorch-frcnn", seed=1)
    rk.load_weights(blank, path)
    assert_close(blank(pixels()), model(pixels()))


def test_a_config_beside_it_tells(tmp_path):
    model = tiny(include_preprocessing=False)
    w.safe(tmp_path / "model.safetensors", w.state_dict(weights_of(model)))
    config = {"architecture": "resnet50", "pretrained_cfg": {"mean": [0.5] * 3, "std": [0.5] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_close(opened(tmp_path), model(pixels() / 127.5 - 1))
    (tmp_path / "config.json").write_text(json.dumps({"architecture": "resnetblur50"}))
    with pytest.raises(rk.WeightsError, match="resnetblur50"):
        opened(tmp_path)


def test_nested_weights_of_keras_2_2_are_not_guessed_at(tmp_path):
    with pytest.raises(rk.WeightsError, match=r"variant='keras-2\.2' or variant='keras-frcnn'"):
        opened(w.classic(tmp_path / "w.h5", weights_of(tiny("keras-2.2")), nest="resnet50"))


@pytest.mark.parametrize(("prefix", "wrap", "zipped"), [("", False, True), ("module.", True, True), ("", False, False)])
def test_torch_files(prefix, wrap, zipped, tmp_path):
    torch, model = pytest.importorskip("torch"), tiny()
    state = {key: torch.from_numpy(array) for key, array in w.state_dict(weights_of(model), prefix=prefix).items()}
    state[f"{prefix}bn1.num_batches_tracked"] = torch.tensor(7)
    saved = {"epoch": 3, "state_dict": state} if wrap else state
    torch.save(saved, tmp_path / "w.h5", _use_new_zipfile_serialization=zipped)
    assert_close(opened(tmp_path / "w.h5", variant="torchvision"), model(pixels()))


def wrapped(before=(), after=None):
    layers = keras.layers
    after = after or [layers.GlobalAveragePooling2D(), layers.Dropout(0.5), layers.Dense(3)]
    base = tiny("keras-applications", include_top=False, trainable=(5,), include_preprocessing=not before)
    return randomise(keras.Sequential([keras.Input((None, None, 3)), *before, base, *after]))


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "m.weights.h5", "ours.h5"])
def test_a_fine_tuned_nested_model_with_optimiser_state(name, tmp_path):
    model = wrapped()
    model.compile("adam", "mse")
    model.train_on_batch(pixels(), np.ones((2, 3)))
    save = {"m.weights.h5": model.save_weights, "ours.h5": lambda path: rk.save_weights(model, path)}
    save.get(name, model.save)(tmp_path / name)
    assert_close(opened(tmp_path / name), model(pixels()))
    rebuilt = randomise(wrapped(), seed=1)  # its dense layer has another number in its name
    assert not rk.load_weights(rebuilt, tmp_path / name).left
    assert_close(rebuilt(pixels()), model(pixels()))


@pytest.mark.parametrize(("units", "activation"), [(2, "sigmoid"), (1, None), (3, None)])
def test_a_top_keeps_its_activation_unless_another_is_asked_for(units, activation, tmp_path):
    model = wrapped(after=[keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(units, activation)])
    model.save(tmp_path / "m.keras")
    rk.save_weights(model, tmp_path / "w.h5")
    for name in ("m.keras", "w.h5"):
        assert_close(rk.resnet(weights=tmp_path / name)(pixels()), model(pixels()))
    asked = rk.resnet(weights=tmp_path / "w.h5", classifier_activation="softmax")
    assert asked.layers[-1].activation is keras.activations.softmax


def test_preprocess_input_inside_the_saved_model_is_followed(tmp_path):
    image, base = keras.Input((41, 64, 3)), wrapped([keras.layers.Identity()]).layers[1]
    model = keras.Model(image, base(keras.applications.resnet.preprocess_input(image)))
    model.save(tmp_path / "m.keras")
    rk.save_weights(model, tmp_path / "w.h5")
    for name in ("m.keras", "w.h5"):
        assert_close(opened(tmp_path / name), model(pixels()))


@pytest.mark.parametrize("step", [lambda x: x / 255, keras.layers.Rescaling(255), keras.layers.AveragePooling2D(2)])
def test_steps_before_the_preprocessing_are_not_dropped(step, tmp_path):
    model = keras.Model(image := keras.Input((41, 64, 3)), tiny()(step(image)))
    model.save(tmp_path / "m.keras")
    rk.save_weights(model, tmp_path / "w.h5")
    for name in ("m.keras", "w.h5"):
        with pytest.raises(rk.WeightsError, match="how its images were preprocessed"):
            opened(tmp_path / name)


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5"])
def test_a_head_that_we_cannot_rebuild_is_refused(name, tmp_path):
    layers = keras.layers
    model = wrapped(after=[layers.Conv2D(128, 1), layers.GlobalAveragePooling2D(), layers.Dense(3)])
    (model.save if name == "m.keras" else model.save_weights)(tmp_path / name)
    with pytest.raises(rk.WeightsError, match=r"(?s)head that we cannot rebuild.*include_top=False"):
        opened(tmp_path / name, include_top=True)
    assert_close(opened(tmp_path / name, include_top=False), model.layers[0](pixels()))


def test_rescaling_inside_the_saved_model_is_followed_and_other_steps_are_refused(tmp_path):
    model = wrapped([keras.layers.RandomFlip(), keras.layers.Rescaling(1 / 127.5, -1)])
    model.save(tmp_path / "m.keras")
    rk.save_weights(model, tmp_path / "w.h5")
    for name in ("m.keras", "w.h5"):
        assert_close(opened(tmp_path / name), model(pixels(), training=False))
    wrapped([keras.layers.Conv2D(3, 1)]).save(tmp_path / "m.keras")
    with pytest.raises(rk.WeightsError, match="how its images were preprocessed"):
        opened(tmp_path / "m.keras")


def test_our_h5_rebuilds_the_same_model_and_keras_reads_it(tmp_path):
    arguments = {"classes": ["ä", "<b>", "c", "d", "e"], "output_stride": 16, "input_shape": (None, None, 1)}
    model = tiny("mask-rcnn", **arguments)
    rk.save_weights(model, path := tmp_path / "new" / "w.h5")
    again = rk.resnet(weights=path, classifier_activation=None)
    assert rk.classify(again, rk.SAMPLE_PHOTO) == rk.classify(model, rk.SAMPLE_PHOTO)
    for by_name in (True, False):
        blank = tiny("mask-rcnn", seed=1, **arguments)
        blank.load_weights(path, by_name=by_name)
        assert_close(blank.get_weights(), model.get_weights(), 0)
    with h5py.File(path, "r+") as file:
        assert (file.attrs["variant"], file.attrs["resnet_keras_format"]) == ("mask-rcnn", 3)
        file.attrs["resnet_keras_format"] = 4
    with pytest.raises(rk.WeightsError, match="format version 4"):
        opened(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model = tiny()
    (tmp_path / "w.h5").write_text("old")
    monkeypatch.setattr(h5py.Group, "create_group", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rk.save_weights(model, tmp_path / "w.h5")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("w.h5", "old")]


def test_a_keras_hub_task_in_its_two_files(tmp_path):
    model = tiny(classes=5, classifier_activation="sigmoid", pooling="max", include_preprocessing=False)
    weights = w.renamed(weights_of(model), "hub")
    w.by_class(tmp_path / "task.weights.h5", {"predictions": weights.pop("predictions")}, True)
    with pytest.raises(rk.WeightsError, match=r"needs its model\.weights\.h5"):
        rk.resnet(weights=tmp_path)
    w.by_class(tmp_path / "model.weights.h5", weights, True)
    configs = {"config": {}, "task": {"pooling": "max", "activation": "sigmoid"}}
    configs["image_converter"] = {"scale": [0.01, 0.02, 0.03], "offset": -1, "image_size": [32, 32]}
    for name, config in configs.items():
        (tmp_path / f"{name}.json").write_text(json.dumps({"config": config}))
    assert_close(rk.resnet(weights=tmp_path)(pixels()), model(pixels() * [0.01, 0.02, 0.03] - 1))
