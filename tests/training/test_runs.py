"""A run's folder knows its data and weights by their content, and names any damage."""

import shutil

import numpy as np
import pytest
from PIL import Image

import resnet_keras as rk
from resnet_keras.training import decoded, finetuning, heads
from resnet_keras.training.run import Run
from tests.helpers import TINY_BASIC, tiny
from tests.training import jobs


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The data, with a finished run of each kind, and one that was stopped after its features."""
    folder = jobs.write_data(tmp_path_factory.mktemp("originals"))
    jobs.finetune(folder, folder / "finetune", trainable=False)
    jobs.detect(folder, folder / "detect", trainable=False)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(heads, "fit", lambda *_: 1 / 0)
        jobs.finetune(folder, folder / "stopped", trainable=False)
    return folder


@pytest.fixture
def folder(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "moved")


def repaint(folder):
    for path in (folder / "classes" / "red" / "0.png", folder / "boxes" / "JPEGImages" / "0.png"):
        Image.open(path).point(lambda value: 255 - value).save(path)


def swap_classes(folder):
    for old, new in (("red", "spare"), ("blue", "red"), ("spare", "blue")):
        (folder / "classes" / old).rename(folder / "classes" / new)


def retrain_weights(folder):
    rk.save_weights(tiny(seed=1, depth=TINY_BASIC), folder / "start.h5")


@pytest.mark.parametrize(
    ("name", "change", "what"),
    [
        ("finetune", repaint, "data"),
        ("finetune", swap_classes, "data"),
        ("finetune", retrain_weights, "weights"),
        ("detect", repaint, "data"),
        ("detect", retrain_weights, "weights"),
    ],
)
def test_a_run_may_move_but_its_inputs_may_not_change(name, change, what, folder, capsys):
    getattr(jobs, name)(folder, folder / name, trainable=False)
    assert "already trained" in capsys.readouterr().err
    change(folder)
    with pytest.raises(FileExistsError, match=rf"\(other {what}\)"):
        getattr(jobs, name)(folder, folder / name, trainable=False)


@pytest.mark.parametrize(
    ("path", "damage"),
    [
        ("stopped/features.checkpoint.npz", lambda path: path.write_bytes(path.read_bytes()[:999])),
        ("stopped/features.checkpoint.npz", lambda path: np.savez(path, np.zeros((3, 3)))),
        ("stopped/run.json", lambda path: path.write_text("")),
        ("stopped/run.json", lambda path: path.write_text("[1]")),
        ("finetune/classifier.keras", lambda path: path.write_bytes(path.read_bytes()[:999])),
    ],
)
def test_a_damaged_file_is_named_and_kept(path, damage, folder):
    damage(path := folder / path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=path.name):
        jobs.finetune(folder, path.parent, trainable=False)
    assert path.read_bytes() == before


def test_the_users_files_in_a_runs_folder_stay(folder):
    mine = [folder / "stopped" / name for name in ("mine.checkpoint.npz", ".lock", ".partial-notes")]
    for path in mine:
        path.write_text("mine")
    jobs.finetune(folder, folder / "stopped", trainable=False)
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_an_image_that_vanishes_is_named_and_the_run_resumes(folder, monkeypatch, capsys):
    images, store = folder / "boxes" / "JPEGImages", Run.store
    monkeypatch.setattr(decoded, "MOST_BYTES", 0)  # as with data too large to be kept in memory

    def store_and_unplug(self, phase, arrays):
        store(self, phase, arrays)
        if images.exists():
            images.rename(folder / "unplugged")

    with monkeypatch.context() as patch, pytest.raises(rk.ImageError, match=r"\d\.png: No such file"):
        patch.setattr(Run, "store", store_and_unplug)
        jobs.detect(folder, folder / "new", trainable=False, epochs=20)
    (folder / "unplugged").rename(images)
    jobs.detect(folder, folder / "new", trainable=False, epochs=20)
    assert "Resuming detector at step 2 " in capsys.readouterr().err


@pytest.mark.parametrize("activation", [None, "sigmoid"])
def test_finetuning_ends_in_a_softmax_whatever_the_files_top(activation, folder):
    rk.save_weights(tiny(depth=TINY_BASIC, classes=2, classifier_activation=activation), folder / "start.h5")
    model = jobs.finetune(folder, folder / "new", trainable=False)
    assert model.layers[-1].activation.__name__ == "softmax"


@pytest.mark.parametrize("options", [{}, {"mirror": True}])
def test_images_are_mirrored_only_on_request(options, folder, monkeypatch):
    ramp = np.tile(np.linspace(0, 255, 128, dtype=np.uint8), (128, 1))
    for path in folder.glob("**/*.png"):
        Image.fromarray(ramp).save(path)
    seen = {}

    def record_batches(run, phase, task, batches, *_):
        if phase != "head":
            inputs, _ = batches.load([(0, seed) for seed in range(12)], slice(None))
            images = inputs["image"] if phase == "detector" else inputs
            seen[phase] = {image[0, 0, 0] > image[0, 20, 0] for image in images}

    monkeypatch.setattr(finetuning, "fit", record_batches)
    monkeypatch.setattr(rk.detection.training.phases, "fit", record_batches)
    jobs.finetune(folder, folder / "a", **options)
    jobs.detect(folder, folder / "b", **options)
    is_mirrored = {False, True} if options else {False}
    assert seen == {"stages": is_mirrored, "detector": is_mirrored}
