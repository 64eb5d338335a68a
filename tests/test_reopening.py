"""What one process saves, another opens."""

import subprocess
import sys

import keras
import numpy as np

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


def test_files_from_another_process_open(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path], cwd=ROOT, check=True, timeout=300)
    expected = np.load(tmp_path / "expected.npz")
    classifier = keras.saving.load_model(tmp_path / "classifier.keras")
    assert int(classifier.optimizer.iterations.numpy()) == 1
    assert_close(classifier(pixels()), expected["logits"])
    for path in tmp_path.glob("classifier.*"):
        assert_close(rk.resnet(weights=path, classifier_activation=None)(pixels()), expected["logits"])
    assert_close(keras.saving.load_model(tmp_path / "frcnn.keras")(inputs())[3], expected["boxes"])
    for load in (keras.saving.load_model, rk.detection.load):
        assert_close(load(tmp_path / "detector.keras").detect(pixels()[0], 0)[0].scores[:3], expected["scores"])
