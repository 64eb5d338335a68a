import json
from functools import partial
from unittest import mock

import keras
import numpy as np
import pytest
from PIL import Image

from resnet_keras import detection, export
from resnet_keras.detection.training import recipe
from resnet_keras_cli import run
from tests.detection import shapes
from tests.detection.comparing import assert_same_objects
from tests.exporting.runtimes import NAMES, open_export
from tests.helpers import TINY_BASIC, assert_close, pixels

TINY = {"depth": TINY_BASIC, "weights": None, "trainable": True, "size": 128}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return shapes.as_voc(folder, shapes.draw(folder))


@pytest.fixture(scope="module")
def trained(folder):
    data = detection.read_annotations(folder)
    with mock.patch.object(recipe, "FasterRCNN", partial(detection.FasterRCNN, channels=32)):
        return detection.train(
            data, folder / "run", **TINY, epochs=60, batch_size=2, learning_rate=1e-3, precision="float32"
        )


def test_overfits_and_finds_the_objects_again_after_reloading(trained, folder):
    data = detection.read_annotations(folder)
    assert detection.evaluate(trained, data).ap50 > 0.95
    expected = trained.detect(data[1].path)[0]
    for reloaded in (keras.saving.load_model(folder / "run" / "detector.keras"), detection.load(folder / "run")):
        assert (reloaded.classes, reloaded.anchors) == (["blue", "red"], trained.anchors)
        assert_close(reloaded.detect(data[1].path)[0].boxes, expected.boxes)


def test_boxes_are_in_the_original_pixels(trained, folder):
    image = detection.read_annotations(folder)[0]
    found = trained.detect(Image.open(image.path).resize((480, 384)))[0]
    for label, box in zip(image.labels, image.boxes, strict=True):
        assert np.abs(found.boxes[found.labels.index(label)] / 3 - box).max() < 6
    assert found.draw().size == (480, 384)
    assert found._repr_jpeg_().startswith(b"\xff\xd8")


def test_plain_fit_on_images_of_different_sizes_and_without_boxes(tmp_path):
    rows = shapes.draw(tmp_path, 4)
    data = detection.read_annotations(
        shapes.as_lines(tmp_path, [*rows[:2], *((f"{i}.png", *[""] * 5) for i in (1, 2, 3))])
    )
    model = detection.FasterRCNN(data.classes, **TINY, channels=16)
    model.compile(keras.optimizers.Adam(1e-3))
    losses = model.fit(model.batches(data), epochs=6, verbose=0, shuffle=False).history["loss"]
    assert losses[-1] < losses[0]


def test_the_commands(trained, folder, tmp_path, capsys):
    model, image, blank = str(folder / "run"), str(folder / "JPEGImages" / "0.png"), str(tmp_path / "blank.png")
    Image.new("RGB", (160, 128), (128, 128, 128)).save(blank)
    assert run(["detect", model, image, blank, "--json", "--draw", str(tmp_path / "drawn")]) == 0
    full, empty = map(json.loads, capsys.readouterr().out.splitlines())
    assert {found["label"] for found in full["detections"]} == {"blue", "red"}
    assert empty["detections"] == [] and 0 < empty["best_score"] < 0.5
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["0.jpg", "blank.jpg"]
    assert run(["evaluate", model, str(folder), "--json", "--batch-size", "3"]) == 0
    assert json.loads(capsys.readouterr().out)["classes"]["red"]["AP50"] > 0.9
    assert run(["train", str(folder), "--out", model]) == 1
    assert "holds another run" in capsys.readouterr().err
    assert run(["train", str(folder), "--out", model, "--validation", "0.2", "--val-data", str(folder)]) == 1
    assert "--validation holds out" in capsys.readouterr().err
    assert run(["detect", image, image]) == 1
    assert "it is not an HDF5, .keras" in capsys.readouterr().err


@pytest.mark.parametrize("name", NAMES)
def test_an_export_gives_the_boxes_of_detect_at_any_size(name, trained, folder, tmp_path, capsys):
    assert run(["export", str(folder / "run"), str(tmp_path / name)]) == 0
    assert "short side of 128" in capsys.readouterr().err
    find, metadata = open_export(tmp_path / name)
    assert (metadata["classes"], metadata["resize"]["short_side"]) == (["blue", "red"], 128)
    for size in ((160, 128), (731, 480), (90, 101), (900, 400)):
        image = Image.open(folder / "JPEGImages" / "0.png").resize(size)
        outputs = {key: value[0] for key, value in find(np.asarray(image, "float32")[None]).items()}
        kept = outputs["scores"] >= 0.1
        labels = [metadata["classes"][label] for label in outputs["labels"][kept]]
        assert_same_objects(outputs["boxes"][kept], outputs["scores"][kept], labels, trained.detect(image, 0.1)[0])

    # In one row of pixels all boxes lie on a line, so suppression leaves about half of the places empty.
    strip = pixels(1, 300, 1)
    (expected,), outputs = trained.detect(strip, min_score=0), find(strip)
    assert len(expected) == (outputs["labels"] >= 0).sum() == (outputs["scores"] > 0).sum() < 100


def test_boxes_do_not_depend_on_the_batch_size(trained, folder):
    alone, together = (trained.detect(folder / "JPEGImages", batch_size=size) for size in (1, 5))
    for ours, expected in zip(together, alone, strict=True):
        assert_same_objects(ours.boxes, ours.scores, ours.labels, expected)


def test_a_detector_export_that_differs_is_not_kept(trained, tmp_path, monkeypatch):
    real = type(trained.resizing).batch_in_graph
    monkeypatch.setattr(type(trained.resizing), "batch_in_graph", lambda rule, x, size: real(rule, 255 - x, size))
    with pytest.raises(ValueError, match="was not kept: its boxes differ"):
        export(trained, tmp_path / "folder")
    assert not list(tmp_path.iterdir())
