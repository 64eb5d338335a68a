"""What is written holds the whole model, adds nothing and keeps its input size, or else says so."""

import keras
import numpy as np
import pytest
from keras import layers

import resnet_keras as rk
from resnet_keras_cli import run
from tests.frcnn_models import detector
from tests.helpers import TINY, TINY_BASIC, assert_close, by_hand, pixels, randomise, tiny
from tests.reference import weights_of
from tests.weights import writing as w

SAVERS = {"m.keras": keras.Model.save, "m.h5": keras.Model.save, "m.weights.h5": keras.Model.save_weights}
SAVERS["ours.h5"] = rk.save_weights


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def composed(variant, depth, **stage_5):
    x = image = keras.Input((None, None, 3))
    x = rk.stem(rk.Preprocessing(variant)(x), variant=variant, filters=4 if depth == TINY else 16)
    for number in (2, 3, 4, 5):
        x = rk.stage(x, number, depth, variant=variant, **(stage_5 if number == 5 else {}))
    return randomise(keras.Model(image, x))


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(("variant", "depth"), [("keras-frcnn", TINY), ("torchvision", TINY_BASIC)])
def test_a_model_dilated_by_hand_reopens_dilated(variant, depth, name):
    model = composed(variant, depth, dilation=2)
    SAVERS[name](model, name)
    assert_close(rk.resnet(weights=name)(pixels()), model(pixels()))


@pytest.mark.parametrize("name", SAVERS)
def test_a_stride_that_was_dropped_without_dilation_is_refused(name):
    SAVERS[name](composed("keras-frcnn", TINY, strides=1), name)
    with pytest.raises(rk.WeightsError, match="strides and dilation"):
        rk.resnet(weights=name)


@pytest.mark.parametrize("name", SAVERS)
def test_the_backbone_of_an_frcnn_model_reopens_undilated(name):
    SAVERS[name](detector(), name)
    assert rk.stages(rk.resnet(weights=name))["C5"].stride == 32


def test_a_detector_starts_from_dilated_weights_of_a_fixed_size():
    rk.save_weights(tiny(output_stride=16, input_shape=(41, 64, 3)), "w.h5")
    model = rk.detection.FasterRCNN(["cat"], weights="w.h5", size=64, channels=16)
    assert len(model.detect(pixels()[0], 0)[0]) > 0


@pytest.mark.parametrize("name", SAVERS)
def test_a_fixed_input_size_survives(name, capsys):
    model = tiny(input_shape=(41, 64, 3), classifier_activation="softmax")
    SAVERS[name](model, name)
    assert run(["convert", name, "new.keras"]) == 0
    assert "Added preprocessing" not in capsys.readouterr().err
    for again in (rk.resnet(weights=name), keras.saving.load_model("new.keras")):
        assert again.inputs[0].shape == (None, 41, 64, 3)
        assert_close(rk.embed(again, rk.SAMPLE_PHOTO), rk.embed(model, rk.SAMPLE_PHOTO))
    backbone = rk.resnet(weights=name, include_top=False)
    assert backbone.input.shape == (None, None, None, 3)
    assert_close(rk.embed(backbone, rk.SAMPLE_PHOTO), rk.embed(model, rk.SAMPLE_PHOTO))


@pytest.mark.parametrize(
    "arguments",
    [
        {"include_preprocessing": False},
        {"pooling": "max"},
        {"outputs": ("C3", "C5")},
        {"outputs": ("C2", "C4"), "pooling": "avg"},
        {"outputs": "C4", "output_stride": 8},
        {"input_shape": (41, 64, 1)},
    ],
    ids=str,
)
def test_convert_gives_the_same_function(arguments, capsys):
    model = tiny(**arguments)
    model.save("m.keras")
    assert run(["convert", "m.keras", "new.keras"]) == 0
    x = pixels(channels=model.input.shape[-1])
    assert_close(keras.saving.load_model("new.keras")(x), model(x))
    said = capsys.readouterr().err
    assert "Added" not in said and "Left out" not in said


def test_export_keeps_a_bare_input_and_its_size():
    import onnxruntime

    model = tiny(include_preprocessing=False, input_shape=(41, 64, 3))
    model.save("m.keras")
    assert run(["export", "m.keras", "m.onnx"]) == 0
    session = onnxruntime.InferenceSession("m.onnx")
    assert [x.shape[1:] for x in session.get_inputs()] == [[41, 64, 3]]
    assert_close(session.run(None, {"image": pixels() / 99}), model(pixels() / 99))


def test_what_is_added_to_bare_weights_is_said(capsys):
    w.classic("old.h5", weights_of(tiny("keras-2.2", classes=1000)), ["pool1_pad"])
    assert run(["convert", "old.h5", "new.keras"]) == 0
    assert "Added preprocessing (BGR minus (103.939, 116.779, 123.68)), and a softmax" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([layers.AveragePooling2D(2, name="mine")], []),
        ([], [layers.Flatten(name="mine")]),
        ([], [layers.GlobalAveragePooling2D(), layers.Reshape((128,), name="mine"), layers.Dense(2)]),
        ([], [layers.Conv2D(2, 1, name="mine")]),
    ],
)
def test_a_part_that_cannot_be_rebuilt_is_named_by_convert_and_stops_export(before, after, tmp_path, capsys):
    keras.Sequential([keras.Input((41, 64, 3)), *before, tiny(include_top=False), *after]).save("m.keras")
    for command, status in ((["convert", "m.keras", "new.h5"], 0), (["export", "m.keras", "m.onnx"], 1)):
        assert run(command) == status
        assert "mine" in capsys.readouterr().err
    assert not (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize("name", ["new.keras", "new.h5"])
def test_our_preprocessing_stays_where_a_step_before_it_is_left_out(name):
    keras.Sequential([keras.Input((None, None, 3)), layers.MaxPooling2D(1), tiny()]).save("m.keras")
    assert run(["convert", "m.keras", name]) == 0
    assert_close(rk.resnet(weights=name)(pixels()), tiny()(pixels()))


def test_no_detector_is_written_in_part(tmp_path, capsys):
    model = rk.detection.FasterRCNN(["cat"], TINY_BASIC, None, size=32, channels=16)
    model.save("ours.keras")
    assert run(["export", "ours.keras", "m.tflite", "--depth", "50"]) == 1
    assert "records its own depth" in capsys.readouterr().err
    w.classic("theirs.hdf5", weights_of(detector()))
    assert run(["export", "theirs.hdf5", "m.tflite"]) == 1
    assert "needs the config.pickle" in capsys.readouterr().err
    with pytest.raises(ValueError, match=r"save it as a \.keras"):
        model.save("detector.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ours.keras", "theirs.hdf5"]


def test_the_report_names_the_pixels_that_a_model_without_preprocessing_needs():
    rk.save_weights(tiny("keras-frcnn"), "w.h5")
    assert "BGR minus (103.939, 116.779, 123.68)" in str(rk.load_weights(by_hand(), "w.h5"))
    assert rk.load_weights(tiny("keras-frcnn"), "w.h5").pixels is None


def test_an_overflow_is_an_error_and_never_a_score(capsys):
    model = tiny()
    finder = rk.detection.FasterRCNN(["cat"], TINY_BASIC, None, size=32, channels=16)
    huge = [model.get_layer("res5a_branch1"), model.layers[-1]]
    huge += [finder.pyramid.get_layer(name) for name in ("fpn3_lateral", "fpn3_output")]
    for layer in huge:
        layer.kernel.assign(np.abs(layer.kernel) / np.abs(layer.kernel).max() * 3e38)
    rk.save_weights(model, "w.h5")
    for command in ("classify", "embed"):
        assert run([command, str(rk.SAMPLE_PHOTO), "--weights", "w.h5", "--json"]) == 1
        out, errors = capsys.readouterr()
        assert not out and "overflowed" in errors
    with pytest.raises(FloatingPointError, match="overflowed"):
        finder.detect(np.uint8(pixels()[0]))
