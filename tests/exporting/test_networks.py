import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import resnet_keras as rk
from resnet_keras.exporting import networks
from resnet_keras.fast.frozen import FrozenModel
from tests.exporting.runtimes import NAMES, open_export
from tests.frcnn_models import detector
from tests.helpers import assert_close, pixels, randomise, tiny


@pytest.mark.parametrize("name", NAMES)
def test_a_classifier_runs_on_its_own_with_its_classes_and_resize_rule(name, tmp_path):
    model = tiny("keras-frcnn", classes=["cat", "d\u00f6g", 'a "bird"'], classifier_activation="softmax")
    rk.export(model, tmp_path / name)
    run, metadata = open_export(tmp_path / name)
    assert_close(run(pixels())["scores"], model(pixels()))

    photo, rule = Image.fromarray(pixels(300, 450, 1)[0].astype("uint8")), metadata["resize"]
    scale = max(np.divide(rule["cover"], photo.size))
    resized = photo.resize(
        tuple(round(side * scale) for side in photo.size), Image.Resampling[rule["interpolation"].upper()]
    )
    (left, top), (width, height) = np.subtract(resized.size, rule["crop"]) // 2, rule["crop"]
    (scores,) = run(np.asarray(resized, "float32")[None, top : top + height, left : left + width])["scores"]
    expected = {label: score for label, _, score in rk.classify(model, photo)[0]}
    assert dict(zip(metadata["classes"], scores, strict=True)) == pytest.approx(expected, abs=1e-3)


def test_a_backbones_outputs_keep_their_names_and_nesting(tmp_path):
    model = tiny(outputs=("C3", "C4"))
    rk.export(model, tmp_path / "folder")
    run, metadata = open_export(tmp_path / "folder")
    assert (sorted(run(pixels())), list(metadata)) == (["C3", "C4"], ["resize"])
    assert_close(tf.saved_model.load(str(tmp_path / "folder")).serve(pixels()), model(pixels()))


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx"])
def test_the_frcnn_parts_export(name, tmp_path):
    rk.export(randomise(detector()), tmp_path / name)
    assert (tmp_path / name).stat().st_size > 100_000


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(networks, "FrozenModel", lambda model: FrozenModel(tiny(seed=1)))
    with pytest.raises(ValueError, match="was not kept"):
        rk.export(tiny(), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_reference_is_computed_without_tf32(tmp_path, monkeypatch):
    """TF32 is emulated: while its switch is on, the model is off by as much as on a recent NVIDIA card."""
    model = tiny()
    call, has_tf32 = model.call, tf.config.experimental.tensor_float_32_execution_enabled
    monkeypatch.setattr(model, "call", lambda *a, **k: call(*a, **k) * (1.005 if has_tf32() else 1))
    monkeypatch.setattr(networks, "FrozenModel", lambda model: FrozenModel(tiny()))
    rk.export(model, tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").exists() and has_tf32()
