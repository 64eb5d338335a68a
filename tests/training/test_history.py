"""What a run tells of its epochs, which of them it keeps, and going on for more."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

import resnet_keras as rk
from resnet_keras.detection.training import pacing
from resnet_keras.training import finetuning
from resnet_keras.training.run import Run
from tests.training import jobs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_data(tmp_path_factory.mktemp("data"))


def column(run, name):
    with (run / "history.csv").open() as file:
        return [row[name] for row in csv.DictReader(file)]


def same_weights(ours, theirs):
    return all(map(np.array_equal, ours, theirs))


def test_finetuning_keeps_its_best_epoch_and_goes_on_from_it(folder, tmp_path, monkeypatch):
    recalls, seen = iter([2.0, 1.5, 2.0, 1.0, 3.0, 1.0]), []

    def scripted(model, *_):
        def score():
            seen.append(model.get_weights()[-1])
            return 0.5, next(recalls)

        return score

    monkeypatch.setattr(finetuning, "_scorer", scripted)
    first = jobs.finetune(folder, tmp_path)
    assert [np.array_equal(first.get_weights()[-1], bias) for bias in seen] == [True, False]
    assert column(tmp_path, "epoch") == ["0", "1", "2"]

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(finetuning, "fit", lambda *_: 1 / 0)
        jobs.finetune(folder, tmp_path, epochs=5)
    assert same_weights(rk.resnet(weights=tmp_path).get_weights(), first.get_weights())
    assert np.array_equal(seen[2], seen[0])

    second = jobs.finetune(folder, tmp_path, epochs=5)
    assert np.array_equal(second.get_weights()[-1], seen[4])
    assert column(tmp_path, "validation mean recall")[1:] == ["2", "1.5", "1", "3", "1"]
    assert same_weights(jobs.finetune(folder, tmp_path, epochs=5).get_weights(), second.get_weights())
    assert Image.open(tmp_path / "curves.png").format == "PNG"
    assert len(rk.plots.curves(tmp_path).axes) == 2
    for epochs in (3, None):  # The default would be ten.
        with pytest.raises(FileExistsError, match="ask for more"):
            jobs.finetune(folder, tmp_path, epochs=epochs)


def test_a_head_that_trained_alone_is_finished_whatever_the_epochs(folder, tmp_path, capsys):
    first = jobs.finetune(folder, tmp_path, trainable=False)
    for epochs in (1, 9):
        again = jobs.finetune(folder, tmp_path, trainable=False, epochs=epochs)
        assert "already trained" in capsys.readouterr().err
        assert same_weights(again.get_weights(), first.get_weights())


def test_a_detector_that_trained_by_the_clock_goes_on_for_more_epochs(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(pacing, "SECONDS_ON_A_CPU", 1e-9)
    first = jobs.detect(folder, tmp_path, epochs=None, trainable=False, learning_rate=1e-3)
    epochs = int(column(tmp_path, "epoch")[-1])
    second = jobs.detect(folder, tmp_path, epochs=epochs + 1, trainable=False, learning_rate=1e-3)
    assert column(tmp_path, "epoch") == [str(epoch + 1) for epoch in range(epochs + 1)]
    # Two steps of Adam move a weight by about two rates. A new start would be further off.
    moved = max(np.abs(a - b).max() for a, b in zip(first.get_weights(), second.get_weights(), strict=True))
    assert 0 < moved < 2e-3
    scores = rk.detection.evaluate(tmp_path, rk.detection.read_annotations(folder / "boxes"))
    assert scores._repr_html_().count("<img") == 1


def test_a_resumed_run_has_each_epoch_once(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("resnet_keras.training.driver.CHECKPOINT_SECONDS", 0)
    store = Run.store

    def store_but_not_the_end(self, phase, arrays):
        if phase == "stages" and arrays[0] == 10:  # That is the last step of the second epoch.
            raise KeyboardInterrupt
        if phase == "stages":
            store(self, phase, arrays)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "store", store_but_not_the_end)
        jobs.finetune(folder, tmp_path, validation=0)
    with pytest.raises(rk.WeightsError, match="no model yet"):
        rk.resnet(weights=tmp_path)
    jobs.finetune(folder, tmp_path, validation=0, epochs=3)
    assert column(tmp_path, "epoch") == ["0", "1", "2", "3"]


def test_a_run_of_format_2_goes_on_and_gains_a_history(folder, tmp_path):
    """That format is this one without the history."""
    jobs.finetune(folder, tmp_path, epochs=1)
    record = tmp_path / "run.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 2}))
    for name in ("history.csv", "curves.png"):
        (tmp_path / name).unlink()
    jobs.finetune(folder, tmp_path, epochs=2)
    assert (column(tmp_path, "epoch"), json.loads(record.read_text())["format"]) == (["2"], 3)


def test_a_history_of_the_users_own_is_not_replaced(folder, tmp_path):
    (tmp_path / "history.csv").write_text("mine")
    with pytest.raises(FileExistsError, match="another run's files"):
        jobs.finetune(folder, tmp_path)
    assert (tmp_path / "history.csv").read_text() == "mine"


def test_a_rare_class_is_found_where_it_is_the_likelier_source(folder, tmp_path):
    """Gray is a tenth of the common class and half of the rare one, though most gray images are of the common one."""
    lines = ["path,label"]
    for label, colours in (("common", ["blue"] * 54 + ["gray"] * 6), ("rare", ["red", "gray"])):
        for colour in colours:
            Image.new("RGB", (32, 32), colour).save(tmp_path / f"{len(lines)}.png")
            lines.append(f"{len(lines)}.png,{label}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    options = {"weights": folder / "start.h5", "trainable": False, "validation": 0, "size": 32, "precision": "float32"}
    model = rk.finetune(tmp_path / "labels.csv", tmp_path / "run", **options)
    assert rk.evaluate(model, tmp_path / "labels.csv").recall == {"common": 0.9, "rare": 1}
