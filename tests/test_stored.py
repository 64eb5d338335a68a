"""Files that a release wrote open in every later one. Add to `stored/`; never rewrite what is there."""

import lzma

import keras
import numpy as np
import pytest

import resnet_keras as rk
from tests.helpers import ROOT, assert_close, pixels

STORED = ROOT / "tests" / "stored"


def unpack(name, folder):
    (folder / name).write_bytes(lzma.decompress((STORED / f"{name}.xz").read_bytes()))
    return folder / name


@pytest.mark.parametrize("name", ["format_1.h5", "classifier_0.1.keras", "classifier_0.1.weights.h5"])
def test_classifiers(name, tmp_path):
    path, expected = unpack(name, tmp_path), np.load(STORED / "expected.npz")["logits"]
    models = [rk.resnet(weights=path, classifier_activation=None)]
    for model in models + ([keras.saving.load_model(path)] if name.endswith(".keras") else []):
        assert_close(model(pixels()), expected)
        assert {found.label for found in rk.classify(model, pixels())[0]} == set("abcde")


def test_detector(tmp_path):
    found = rk.detection.load(unpack("detector_0.1.keras", tmp_path)).detect(pixels()[0], 0)[0]
    expected = np.load(STORED / "expected.npz")
    assert_close([found.boxes[:3], found.scores[:3]], [expected["boxes"], expected["scores"]], 1e-3)
