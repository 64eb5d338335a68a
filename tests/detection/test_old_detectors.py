"""Old checkpoints give the boxes of their own scripts, through each interface."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import resnet_keras as rk
from resnet_keras import detection, frcnn
from resnet_keras_cli import run
from tests.detection import old_scripts
from tests.detection.old_files import CLASSES, CONFIG, pickled, trained
from tests.frcnn_models import NN
from tests.helpers import SHARED, TINY, TINY_BASIC, finish, needs_shared, start_jax, tiny, unpacked
from tests.reference import weights_of
from tests.weights import writing as w

PHOTO = np.asarray(Image.open(rk.SAMPLE_PHOTO).resize((203, 150)))


@pytest.fixture(scope="module")
def model():
    return trained(NN)


@pytest.fixture
def checkpoint(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.pickle").write_bytes(pickled())
    Image.fromarray(PHOTO).save("photo.png")
    return str(w.classic("model_frcnn.hdf5", weights_of(model), version="2.2.4"))


def assert_same_objects(found, expected, pixels_off=0.0):
    """Both are lists of (score, label's index, box). Rounding may decide otherwise between a few near equals."""
    assert len(expected) >= 10
    matched = sum(
        any(
            label == own and abs(score - sure) < 1e-3 and np.abs(np.subtract(box, at)).max() <= pixels_off
            for sure, own, at in found
        )
        for score, label, box in expected
    )
    assert matched >= 0.95 * max(len(expected), len(found))


def objects_of(detector, photo=PHOTO):
    return [(one.score, detector.classes.index(one.label), one.box) for one in detector.detect(photo, 0)[0]]


def objects_in_onnx(path, photo):
    boxes, scores, labels = onnxruntime.InferenceSession(path).run(None, {"image": np.float32(photo)[None]})
    return [row for row in zip(scores[0], labels[0], boxes[0], strict=True) if row[1] >= 0]


def test_keras_frcnn_gives_its_scripts_boxes_on_wide_tall_and_square_photos(checkpoint, model):
    detector = detection.load(checkpoint)
    assert detector.classes == CLASSES
    for photo in (PHOTO, PHOTO[:, :90], PHOTO[:77, :77]):
        assert_same_objects(objects_of(detector, photo), old_scripts.keras_frcnn(model, CONFIG, photo))
    # Several photos run at once, on two threads.
    assert len({found.boxes.tobytes() for found in detector.detect([PHOTO] * 24, 0, batch_size=4)}) == 1
    everything, by_default = detector.detect(PHOTO, 0)[0], detector.detect(PHOTO)[0]
    assert len(by_default) == (everything.scores >= 0.8).sum() < (everything.scores >= 0.5).sum()


def test_a_migrated_script_with_another_network_gives_its_boxes(checkpoint):
    model = trained(frcnn.Network("torchvision", TINY_BASIC, "tf2"))
    model.get_layer("conv1").kernel.assign(model.get_layer("conv1").kernel * 60)
    rk.save_weights(model, "other.hdf5")
    assert_same_objects(objects_of(detection.load("other.hdf5")), old_scripts.keras_frcnn(model, CONFIG, PHOTO))


def test_bubbliiiing_gives_its_scripts_boxes_also_in_an_export(tmp_path):
    model = trained(frcnn.Network("mask-rcnn", TINY, "crop_and_resize"))
    path = w.classic(tmp_path / "best.h5", weights_of(model), ["classification", "regression"], version="2.3.0-tf")
    (tmp_path / "fruit_classes.txt").write_bytes(b"\xef\xbb\xbfpear\r\n apple\r\nplum\r\n\r\n")
    (tmp_path / "voc_classes.txt").write_text("aeroplane\nbicycle\n")
    detector = detection.load(path, anchor_sizes=(32, 256, 512))
    assert detector.classes == CLASSES
    expected = old_scripts.bubbliiiing(model, PHOTO, (32, 256, 512))
    assert_same_objects(objects_of(detector), expected, 0.01)
    rk.export(detector, tmp_path / "d.onnx")
    assert_same_objects(objects_in_onnx(tmp_path / "d.onnx", PHOTO), expected, 0.5)


@needs_shared
@pytest.mark.slow
def test_a_real_checkpoint_gives_the_real_functions_boxes(tmp_path):
    case = SHARED / "old_detector"
    detector = detection.load(unpacked("keras2-frcnn", "model_frcnn.hdf5", tmp_path), case / "config.pickle")
    listed = json.loads((case / "expected.json").read_text())
    expected = [(one["score"], CLASSES.index(one["label"]), one["box"]) for one in listed]
    assert_same_objects(objects_of(detector, case / "image.png"), expected)


def test_the_commands_take_a_checkpoint(checkpoint, model, capsys):
    expected = old_scripts.keras_frcnn(model, CONFIG, PHOTO)
    shutil.move("config.pickle", "run.pickle")
    assert run(["detect", checkpoint, "photo.png"]) == 1
    assert "--config" in capsys.readouterr().err
    settings = ["--config", "run.pickle"]
    assert run(["detect", checkpoint, "photo.png", "--min-score", "0", "--json", "--draw", "out", *settings]) == 0
    listed = json.loads(capsys.readouterr().out)["detections"]
    assert_same_objects([(one["score"], CLASSES.index(one["label"]), one["box"]) for one in listed], expected)

    inside = next(one for one in listed if min(one["box"]) >= 0 and one["box"][2] <= 203 and one["box"][3] <= 150)
    rank = [one for one in listed if one["label"] == inside["label"]].index(inside) + 1
    Path("boxes.txt").write_text("photo.png,{:.0f},{:.0f},{:.0f},{:.0f},{}".format(*inside["box"], inside["label"]))
    assert run(["evaluate", checkpoint, "boxes.txt", "--json", *settings]) == 0
    assert json.loads(capsys.readouterr().out)["AP50"] >= 1 / rank - 1e-6

    assert run(["export", checkpoint, "d.onnx", *settings]) == run(["export", checkpoint, "d.tflite", *settings]) == 0
    assert_same_objects(objects_in_onnx("d.onnx", PHOTO), expected, 1)


@pytest.mark.parametrize("name", ["whole.keras", "whole.h5"])
def test_convert_keeps_the_whole_detector_in_one_file(checkpoint, name, tmp_path, capsys):
    expected, target = objects_of(detection.load(checkpoint)), str(tmp_path / "elsewhere" / name)
    assert run(["convert", checkpoint, target]) == 0
    assert objects_of(detection.load(target)) == expected
    assert run(["inspect", target, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["python"] == f"rk.detection.load({target!r})"
    with pytest.raises(rk.WeightsError, match="holds its own settings"):
        detection.load(target, "config.pickle")
    assert run(["convert", target, "backbone.keras", "--backbone"]) == 0
    assert keras.saving.load_model("backbone.keras").output.shape[-1] == 128


def test_inspect_names_the_project_and_prints_the_line_that_opens_it(checkpoint, capsys):
    assert run(["inspect", checkpoint]) == 0
    facts, code = capsys.readouterr().out.split("\n\n")
    exec(code, names := {})
    assert "kbardool" in facts and names["detector"].classes == CLASSES


def test_an_unknown_sampling_is_asked_for(checkpoint, model):
    path = w.classic("either.hdf5", weights_of(model), version="2.3.1")
    with pytest.raises(rk.WeightsError, match=r"Keras 2.3.1 ran on TensorFlow 1 and 2.*--sampling"):
        detection.load(path)
    assert detection.load(path, sampling="tf2").get_config()["sampling"] == "tf2"


def test_what_cannot_run_is_refused_by_name(checkpoint, model):
    weights = weights_of(model)
    to_stage_4 = {name: arrays for name, arrays in weights.items() if not name.startswith(("res5", "bn5"))}
    cases = {
        "dense head of kentaroy47": to_stage_4 | {"time_distributed_3": [np.ones((64, 9), "float32")]},
        "without the head": {name: arrays for name, arrays in to_stage_4.items() if not name.startswith("dense")},
        "not those of keras-frcnn: my_layer": weights | {"my_layer": [np.ones((3, 3), "float32")]},
        "VGG": {"block1_conv1": weights["conv1"], "rpn_conv1": weights["rpn_conv1"]},
        "a ResNet, not a detector": weights_of(tiny("keras-frcnn")),
    }
    for message, layers in cases.items():
        with pytest.raises(rk.WeightsError, match=message):
            detection.load(w.classic("other.hdf5", layers, version="2.2.4"))


@pytest.mark.slow
def test_jax_gives_the_same_boxes(checkpoint, model, tmp_path):
    code = """
import json, sys, tests.helpers, resnet_keras as rk
detector = rk.detection.load(sys.argv[1])
print(json.dumps([(x.score, detector.classes.index(x.label), x.box) for x in detector.detect(sys.argv[2], 0)[0]]))
"""
    out = finish(start_jax(code, tmp_path / checkpoint, tmp_path / "photo.png"))
    assert_same_objects(json.loads(out), old_scripts.keras_frcnn(model, CONFIG, PHOTO))
