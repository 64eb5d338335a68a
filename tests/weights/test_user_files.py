"""Fine-tuned and wrapped ResNets, as the real libraries wrote them: each is exact or refused."""

import contextlib
import json
import shutil
import tarfile

import keras
import numpy as np
import pytest

import resnet_keras as rk
from tests.helpers import SHARED, assert_close, needs_shared

pytestmark = [pytest.mark.slow, needs_shared]
CASES = sorted(path.parent.name for path in SHARED.glob("user_files/*/case.json"))
NAMED_AS = {
    "tfkeras-qubvel-resnet18": "qubvel",
    "torch-cifar-stem": "CIFAR",
    "torch-fc-sequential": r"(?s)head that we cannot rebuild.*fc\.0 \(512, 256\).*rk\.load_weights",
    "torch-two-layers-named-fc": r"(?s)head that we cannot rebuild.*outer\.fc",
    "torch-whole-model": r"pickled whole model.*state_dict\(\)",
}


@pytest.mark.parametrize("name", CASES)
def test_a_users_file(name, tmp_path):
    folder = SHARED / "user_files" / name
    case, expected = json.loads((folder / "case.json").read_text()), np.load(folder / "expected.npz")
    if name.startswith("torch"):
        pytest.importorskip("torch")
    with tarfile.open(folder / "files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    path, stated = tmp_path / case["file"], case["stated"]
    ending, key = ({"include_top": False}, "C5") if case["must"] == "backbone" else ({}, "top")

    def check(arguments):
        wanted = expected[key]
        if key == "top" and name.startswith("torch") and "classifier_activation" not in arguments:
            wanted = keras.ops.softmax(wanted)
        assert_close(rk.resnet(weights=path, **arguments | ending)(expected["pixels"].astype("float32")), wanted, 2e-4)

    if case["must"] == "refuse":
        with pytest.raises(rk.WeightsError, match=NAMED_AS[name]):
            rk.resnet(weights=path, **stated)
    else:
        check(stated)
    # With nothing stated but the usual variant, it may be refused, but never wrong.
    usual = {"variant": "torchvision"} if name.startswith("torch") else {}
    if case["must"] != "refuse" and stated not in (usual, usual | {"classifier_activation": None}):
        with contextlib.suppress(rk.WeightsError):
            check(usual)
    shutil.rmtree(tmp_path)
