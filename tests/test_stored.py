"""Files that a release wrote open in every later one. Add to `stored/`; never rewrite what is there."""

import lzma
import tarfile
from functools import partial

import keras
import numpy as np
import pytest

import resnet_keras as rk
from tests.helpers import ROOT, assert_close, pixels, randomise

STORED = ROOT / "tests" / "stored"


def unpack(name, folder):
    (folder / name).write_bytes(lzma.decompress((STORED / f"{name}.xz").read_bytes()))
    return folder / name


@pytest.mark.parametrize(
    "name", ["format_1.h5", "format_2.h5", "format_3.h5", "classifier_0.1.keras", "classifier_0.1.weights.h5"]
)
def test_classifiers(name, tmp_path):
    path, expected = unpack(name, tmp_path), np.load(STORED / "expected.npz")["logits"]
    models = [rk.resnet(weights=path, classifier_activation=None)]
    for model in models + ([keras.saving.load_model(path)] if name.endswith(".keras") else []):
        assert_close(model(pixels()), expected)
        assert {found.label for found in rk.classify(model, pixels())[0]} == set("abcde")


def test_the_weights_of_a_model_that_held_an_optimized_one(tmp_path):
    model = keras.Sequential(
        [keras.Input((None, None, 3)), rk.optimize(rk.resnet(weights=unpack("format_1.h5", tmp_path)))]
    )
    report = rk.load_weights(randomise(model, seed=1), unpack("nested_optimized_0.1.weights.h5", tmp_path))
    assert not report.left and not report.unused
    assert_close(model(pixels()), np.load(STORED / "expected.npz")["logits"])


def test_detector(tmp_path):
    found = rk.detection.load(unpack("detector_0.1.keras", tmp_path)).detect(pixels()[0], 0)[0]
    expected = np.load(STORED / "expected.npz")
    assert_close([found.boxes[:3], found.scores[:3]], [expected["boxes"], expected["scores"]], 1e-3)


@pytest.fixture
def go_on(tmp_path, monkeypatch):
    """The call that began the stopped run in the folder "run"."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(STORED / "run_format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    options = {"epochs": 2, "batch_size": 4, "size": 32, "augment": False, "learning_rate": 1e-3}
    return partial(rk.finetune, "classes", "run", weights="start.h5", precision="float32", **options)


def test_a_stopped_run_resumes_to_the_model_that_its_release_would_have_trained(go_on, tmp_path, capsys):
    model = go_on()
    assert "Resuming stages at step 2 of 4" in capsys.readouterr().err
    assert_close(np.log(model(pixels())), np.load("logits.npy"), 1e-3)
    go_on(epochs=3)  # The history that it has gained is its own.
    assert [row.split(",")[1] for row in (tmp_path / "run/history.csv").read_text().splitlines()] == ["epoch", "2", "3"]


@pytest.mark.parametrize("name", ["history.csv", "curves.png"])
@pytest.mark.parametrize("state", ["stopped", "stopped before a checkpoint", "finished"])
def test_the_users_own_curves_in_an_old_run_are_kept(name, state, go_on, tmp_path):
    run = tmp_path / "run"
    (run / name).write_text("mine\n1\n")
    if state != "stopped":
        for checkpoint in run.glob("*.npz"):
            checkpoint.unlink()
    if state == "finished":
        unpack("classifier_0.1.keras", run).rename(run / "classifier.keras")
        assert_close(go_on()(pixels()), np.load(STORED / "expected.npz")["logits"])
    record = (run / "run.json").read_text()
    with pytest.raises(FileExistsError, match=f"would replace run/{name}"):
        go_on(epochs=3 if state == "finished" else 2)
    assert ((run / name).read_text(), (run / "run.json").read_text()) == ("mine\n1\n", record)


def test_a_stopped_detector_run_goes_on_from_its_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(STORED / "detector_run_format_1.tar.xz") as archive:
        archive.extractall(filter="data")
    with np.load("run/detector.checkpoint.npz") as checkpoint:
        stopped = [checkpoint[f"arr_{index}"] for index in range(1, len(checkpoint))]
    monkeypatch.setattr(rk.detection.training.recipe, "FasterRCNN", partial(rk.detection.FasterRCNN, channels=4))
    data = rk.detection.read_annotations("boxes.txt")
    weights = rk.detection.train(data, "run", weights="start.h5", trainable=(5,), epochs=2).get_weights()
    assert "Resuming detector at step 2 of 4" in capsys.readouterr().err
    changes = [np.abs(ours - before).max() for ours, before in zip(weights, stopped, strict=False)]
    assert 0 < max(changes) < 2 * 2e-4  # Adam moves a weight by about its rate in each step.
