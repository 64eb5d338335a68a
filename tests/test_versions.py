"""The oldest supported versions are the ones that CI tests, and they open what the newest write."""

import configparser
import os
import re
import subprocess
import sys

import keras
import numpy as np
import pytest
from packaging.version import Version

import resnet_keras as rk
from tests.frcnn_models import inputs
from tests.helpers import ROOT, assert_close, pixels

WRITER = """
import sys, numpy as np, resnet_keras as rk
from tests.helpers import TINY_BASIC, pixels, randomise, tiny
from tests.frcnn_models import detector, inputs
folder, classifier, frcnn = sys.argv[1], rk.optimize(tiny(norm="batch")), randomise(detector())
classifier.compile("adam", "mse")
classifier.train_on_batch(pixels(), np.ones((2, 5)))
classifier.save(f"{folder}/classifier.keras")
classifier.save_weights(f"{folder}/classifier.weights.h5")
rk.save_weights(classifier, f"{folder}/classifier.h5")
frcnn.save(f"{folder}/frcnn.keras")
finder = rk.detection.FasterRCNN(["cat"], TINY_BASIC, None, size=32, channels=16)
finder.save(f"{folder}/detector.keras")
scores = finder.detect(pixels()[0], 0)[0].scores[:3]
np.savez(f"{folder}/expected.npz", logits=classifier(pixels()), boxes=frcnn(inputs())[3], scores=scores)
"""


def pins(name):
    return {
        package: Version(version) for package, version in re.findall(r"(\S+)==(\S+)", (ROOT / ".ci" / name).read_text())
    }


def test_ci_tests_each_floor_and_colab_is_above_them():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    text = "\n".join([config["options"]["install_requires"], *config["options.extras_require"].values()])
    floors = {package: Version(version) for package, version in re.findall(r"([\w-]+)\S*>=([\d.]+)", text)}
    colab, oldest = pins("colab.txt"), pins("oldest.txt")
    assert [package for package, floor in floors.items() if colab.get(package, floor) < floor] == []
    assert [package for package, floor in floors.items() if oldest.get(package) != floor] == ["torch"]


def test_files_from_the_newest_keras_open(tmp_path):
    """CI runs this under the oldest versions, and names a Python that has the newest."""
    newest = os.environ.get("NEWEST_PYTHON", sys.executable)
    subprocess.run([newest, "-c", WRITER, tmp_path], cwd=ROOT, check=True, timeout=300)
    expected = np.load(tmp_path / "expected.npz")
    classifier = keras.saving.load_model(tmp_path / "classifier.keras")
    assert int(classifier.optimizer.iterations.numpy()) == 1
    assert_close(classifier(pixels()), expected["logits"])
    for path in tmp_path.glob("classifier.*"):
        assert_close(rk.resnet(weights=path, classifier_activation=None)(pixels()), expected["logits"])
    assert_close(keras.saving.load_model(tmp_path / "frcnn.keras")(inputs())[3], expected["boxes"])
    for load in (keras.saving.load_model, rk.detection.load):
        assert_close(load(tmp_path / "detector.keras").detect(pixels()[0], 0)[0].scores[:3], expected["scores"])


def test_a_new_setting_that_is_in_use_is_never_passed_over():
    config = keras.layers.BatchNormalization().get_config() | {"renorm": True}
    if "renorm" in keras.layers.BatchNormalization().get_config():
        assert keras.layers.BatchNormalization.from_config(config).renorm
    else:
        with pytest.raises((TypeError, ValueError), match="renorm"):
            keras.layers.BatchNormalization.from_config(config)
