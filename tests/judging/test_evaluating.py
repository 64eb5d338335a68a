"""A classifier's scores, against scikit-learn's."""

import json
import shutil

import keras
import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

import resnet_keras as rk
from resnet_keras_cli import run
from tests.helpers import tiny

CLASSES = ["<b>$x", "cat", "dog", "never seen"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split, count in (("train", 1), ("Test", 7)):
        for number, name in enumerate(CLASSES[:3]):
            (folder / split / name).mkdir(parents=True)
            for index in range(count + number):
                colours = random.integers(0, 256, (2, 2, 3), np.uint8)
                Image.fromarray(colours).resize((32, 32)).save(folder / split / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def model(data):
    """Its top is centred on these images, so that it gives each of the classes to some."""
    model = tiny(classes=CLASSES, input_shape=(32, 32, 3))
    kernel, _ = model.layers[-1].get_weights()
    model.layers[-1].set_weights([kernel, -rk.embed(model, data).mean(axis=0) @ kernel])
    return model


def test_scores_equal_those_of_scikit_learn(model, data):
    paths = rk.list_images(data / "Test")
    truths, best = [path.parent.name for path in paths], [found[0] for found in rk.classify(model, paths)]
    predicted = [found.label for found in best]
    assert len(set(predicted)) > 2

    scores = rk.evaluate(model, data)
    precision, recall, *_ = metrics.precision_recall_fscore_support(truths, predicted, zero_division=0)
    assert np.array_equal(scores.confusion, metrics.confusion_matrix(truths, predicted))
    assert (list(scores.precision.values()), list(scores.recall.values())) == (list(precision), list(recall))
    assert scores.accuracy == metrics.accuracy_score(truths, predicted)
    wrong = [(found.score, path) for found, path in zip(best, paths, strict=True) if found.label != path.parent.name]
    assert [mistake.image for mistake in scores.mistakes] == [path for _, path in sorted(wrong, reverse=True)]

    page = scores._repr_html_()
    assert page.count("<img") == 2 and "<b>" not in page and "&lt;b&gt;$x" in page
    assert rk.evaluate(model, data, "train").confusion.sum() == 6
    assert np.array_equal(rk.evaluate(model, data / "Test").confusion, scores.confusion)


def test_the_command_takes_a_runs_folder(model, data, tmp_path, capsys):
    model.save(tmp_path / "classifier.keras")
    assert run(["evaluate", str(tmp_path), str(data), "--json", "--draw", str(tmp_path / "drawn")]) == 0
    assert json.loads(capsys.readouterr().out)["confusion"] == rk.evaluate(tmp_path, data).confusion.tolist()
    assert [Image.open(path).format for path in (tmp_path / "drawn").iterdir()] == ["PNG", "PNG"]
    assert run(["inspect", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["classes"], facts["image size"]) == (CLASSES, "32x32")


def test_a_model_without_names_or_preprocessing_is_asked_for_them(data, tmp_path):
    for name in ("cat", "dog"):
        shutil.copytree(data / "Test" / name, tmp_path / name)
    backbone = tiny(pooling="avg", include_preprocessing=False, input_shape=(32, 32, 3), pixels="0..1")
    model = keras.Sequential([keras.Input((32, 32, 3)), backbone, keras.layers.Dense(1, "sigmoid")])
    with pytest.raises(ValueError, match="classes="):
        rk.evaluate(model, tmp_path)
    scores = rk.evaluate(model, tmp_path, classes=["CAT", "dog"])
    images = np.stack([rk.inference.as_seen(tiny(input_shape=(32, 32, 3)), one) for one in rk.list_images(tmp_path)])
    expected = metrics.confusion_matrix([0] * 8 + [1] * 9, np.ravel(model(images / 255)) > 0.5)
    assert np.array_equal(scores.confusion, expected)


def test_training_images_are_never_scored_unasked(model, data, tmp_path):
    shutil.copytree(data / "train", tmp_path / "train")
    with pytest.raises(ValueError, match="no split test or val"):
        rk.evaluate(model, tmp_path)


def test_imagenets_classes_go_by_any_of_their_names(pretrained, tmp_path):
    for name in ("n02124075", "tabby_cat"):
        (tmp_path / name).mkdir()
        shutil.copy(rk.SAMPLE_PHOTO, tmp_path / name)
    assert rk.evaluate(pretrained, tmp_path).recall == {"tabby, tabby cat": 0, "Egyptian cat": 1}
