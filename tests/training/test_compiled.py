"""Under XLA and on JAX, training and detection give the numbers of uncompiled TensorFlow."""

import json
import re

import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.fast import programs
from tests.detection.comparing import assert_same_objects
from tests.helpers import start_jax
from tests.training import jobs
from tests.training.jobs import assert_same_training

pytestmark = pytest.mark.slow
ON_JAX = """
import json, sys
sys.modules["tensorflow"] = None
import resnet_keras as rk
from tests.training import jobs
folder, out = sys.argv[1:]
jobs.detect_from_one_start(folder, f"{out}/detect")
print("The detector is trained", file=sys.stderr)
jobs.finetune(folder, f"{out}/finetune")
found = rk.detection.load(f"{folder}/detect").detect(f"{folder}/boxes/JPEGImages", min_score=0)
print(json.dumps([(one.boxes.tolist(), one.scores.tolist(), one.labels) for one in found]))"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_data(tmp_path_factory.mktemp("data"), jobs.MIXED_SIZES)


@pytest.fixture(scope="module")
def detector(folder):
    return jobs.detect_from_one_start(folder, folder / "detect", jit_compile=False)


@pytest.fixture(scope="module")
def classifier(folder):
    return jobs.finetune(folder, folder / "finetune", jit_compile=False)


@pytest.fixture(scope="module")
def found(detector, folder):
    return detector.detect(folder / "boxes" / "JPEGImages", min_score=0)


def test_training_under_xla(detector, classifier, folder, tmp_path):
    jobs.detect_from_one_start(folder, tmp_path / "detect", jit_compile=True)
    assert_same_training(tmp_path / "detect" / "detector.keras", detector)
    jobs.finetune(folder, tmp_path / "finetune", jit_compile=True)
    assert_same_training(tmp_path / "finetune" / "classifier.keras", classifier)


def test_detection_under_xla_sends_three_shapes_of_uint8(found, folder, monkeypatch):
    sent, build = set(), programs._for_tensorflow

    def recording(function, inputs, xla):
        run = build(function, inputs, xla)
        return lambda images, sizes: sent.add((xla, images.shape, images.dtype.name)) or run(images, sizes)

    monkeypatch.setattr(programs, "_for_tensorflow", recording)
    compiled = rk.detection.load(folder / "detect")
    compiled.jit_compile = True
    for ours, expected in zip(compiled.detect(folder / "boxes" / "JPEGImages", min_score=0), found, strict=True):
        assert_same_objects(ours.boxes, ours.scores, ours.labels, expected)
    assert sent == {(True, (2, *sides, 3), "uint8") for sides in ((96, 96), (96, 160), (160, 96))}


def test_on_jax_without_tensorflow_with_three_compilations(detector, classifier, found, folder, tmp_path):
    process = start_jax(ON_JAX, folder, tmp_path, JAX_LOG_COMPILES="1")
    out, log = process.communicate(timeout=400)
    assert process.returncode == 0, log[-3000:]
    assert_same_training(tmp_path / "detect" / "detector.keras", detector)
    assert_same_training(tmp_path / "finetune" / "classifier.keras", classifier)
    for (boxes, scores, labels), expected in zip(json.loads(out), found, strict=True):
        assert_same_objects(np.array(boxes), np.array(scores), labels, expected)
    assert len(re.findall(r"Finished XLA compilation of jit\(step\)", log.split("The detector is trained")[0])) == 3
