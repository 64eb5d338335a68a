"""With oneDNN and only AVX2, single and small images give the usual numbers without its slow code."""

import platform
import re

import keras
import numpy as np
import pytest

import resnet_keras as rk
from tests.helpers import assert_close, finish, start_python
from tests.training import jobs

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="AVX2 needs x86")]

ON_AVX2 = """
import sys
import numpy as np
from resnet_keras.utils import hardware
from tests.test_onednn import on_single_images
hardware._cpu_info = lambda: {"flags": "avx2"}
np.savez(f"{sys.argv[2]}/outputs.npz", *on_single_images(*sys.argv[1:]))"""


def on_single_images(folder, out):
    classifier = jobs.finetune(folder, f"{out}/finetune", batch_size=1, epochs=1)
    jobs.detect_from_one_start(folder, f"{out}/detect", batch_size=1, epochs=1, size=160)
    detector, photo = rk.detection.load(f"{out}/detect"), f"{folder}/boxes/JPEGImages/0.png"
    scores = []
    for detector.is_learning in (True, False):  # Validation runs on the live weights.
        scores.append(detector.detect(photo, min_score=0)[0].scores[:5])
    quick = rk.Predictor(classifier, quick_start=True)
    return [*scores, rk.embed(classifier, photo), quick(np.full((1, 32, 32, 3), 99, np.uint8))]


def test_single_images(tmp_path):
    folder = jobs.write_data(tmp_path / "data")
    settings = {"TF_ENABLE_ONEDNN_OPTS": "1", "ONEDNN_MAX_CPU_ISA": "AVX2", "ONEDNN_VERBOSE": "1"}
    log = finish(start_python(ON_AVX2, folder, tmp_path, CUDA_VISIBLE_DEVICES="", **settings))
    kernels = set(re.findall(r"exec,cpu,convolution,([^,]+)", log))
    assert kernels and not [name for name in kernels if name.startswith("ref")]
    assert re.search(r"exec,cpu,convolution,.*,mb1_", log)  # On frozen weights, `detect` has no need to run it twice.

    assert_close(list(np.load(tmp_path / "outputs.npz").values()), on_single_images(folder, tmp_path / "usual"), 1e-3)
    for result in ("finetune/classifier.keras", "detect/detector.keras"):
        jobs.assert_same_training(tmp_path / result, keras.saving.load_model(tmp_path / "usual" / result))
