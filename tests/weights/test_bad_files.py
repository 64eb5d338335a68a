import json
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import resnet_keras as rk
from tests.helpers import TINY_BASIC, assert_close, randomise, tiny
from tests.reference import weights_of
from tests.weights import writing as w

LAST = "res5a_branch2c/res5a_branch2c/kernel:0"


@pytest.fixture(scope="module")
def weights():
    return weights_of(tiny("keras-frcnn"))


@pytest.fixture(scope="module")
def model():
    return tiny("keras-frcnn", seed=1)


@pytest.fixture
def refused(model):
    def check(path, message):
        before = model.get_weights()
        with pytest.raises(rk.WeightsError, match=message) as raised:
            rk.load_weights(model, path)
        assert str(raised.value).startswith(str(path))
        assert_close(model.get_weights(), before, 0)

    return check


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:", "Git LFS"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"\x80\x02}q\x00", "plain pickle"),
        (b"hello there", "not an HDF5"),
        (b"PK\x03\x04 and no more", "cut short"),
    ],
)
def test_files_that_are_not_weights(content, message, refused, tmp_path):
    (tmp_path / "w.h5").write_bytes(content)
    refused(tmp_path / "w.h5", message)


def test_cut_short(weights, refused, tmp_path):
    path = w.classic(tmp_path / "w.h5", weights)
    path.write_bytes(path.read_bytes()[:-100])
    refused(path, "cut short")


def virtual(file, shape, other):
    layout = h5py.VirtualLayout(shape, "f4")
    layout[...] = h5py.VirtualSource(other, LAST, shape)
    file.create_virtual_dataset(LAST, layout)


DAMAGE = {
    "is missing": lambda file, shape, other: None,
    "shape": lambda file, shape, other: file.create_dataset(LAST, data=np.zeros((1, 1, 32, 127))),
    "NaN": lambda file, shape, other: file.create_dataset(LAST, data=np.full(shape, np.nan)),
    "infinity": lambda file, shape, other: file.create_dataset(LAST, data=np.full(shape, 1e300)),
    "quantised": lambda file, shape, other: file.create_dataset(LAST, data=np.ones(shape, "i1")),
    "not numbers": lambda file, shape, other: file.create_dataset(LAST, data=np.full(shape, b"1")),
    "never written": lambda file, shape, other: file.create_dataset(LAST, shape, "f4"),
    "past the limit": lambda file, shape, other: file.create_dataset(LAST, (9999,) * 4, "f4", chunks=(1, 1, 1, 9)),
    "links are not": lambda file, shape, other: file.update({LAST: h5py.ExternalLink(other, LAST)}),
    "HDF5 link": lambda file, shape, other: file.update({LAST: h5py.SoftLink("/conv1")}),
    "external storage": lambda file, shape, other: file.create_dataset(LAST, shape, "f4", external=other),
    "virtual": virtual,
}


@pytest.mark.parametrize("message", DAMAGE)
def test_a_damaged_tensor(message, weights, refused, tmp_path):
    other, path = (w.classic(tmp_path / name, weights) for name in ("other.h5", "w.h5"))
    with h5py.File(path, "r+") as file:
        DAMAGE[message](file, file.pop(LAST).shape, str(other))
    refused(path, message)


@pytest.mark.parametrize("name", ["conv1", "bn3a_branch1", "res3a_branch1", "res4a_branch2b"])
def test_a_missing_layer(name, weights, refused, tmp_path):
    refused(w.classic(tmp_path / "w.h5", {key: value for key, value in weights.items() if key != name}), name)


@settings(max_examples=20)
@given(st.floats(0.05, 0.99), st.sampled_from([8192, 10**9]))
def test_zeros_from_a_broken_download(tmp_path, share, length):
    path = w.safe(tmp_path / "w.safetensors", w.state_dict(weights_of(tiny(depth=TINY_BASIC))))
    data = bytearray(path.read_bytes())
    start = int(share * len(data)) // 4096 * 4096
    data[start : start + length] = bytes(len(data[start : start + length]))
    path.write_bytes(data)
    with pytest.raises(rk.WeightsError, match="stretch of zeros"):
        rk.resnet(weights=path, variant="torchvision")


@pytest.mark.parametrize("pruned", ["filters", "inputs", "values", "all"])
def test_a_pruned_model_is_not_taken_for_a_damaged_one(pruned, tmp_path):
    model = tiny(depth=TINY_BASIC)
    (kernel,) = model.get_layer("res5a_branch2b").get_weights()
    where = {"filters": np.s_[..., 7:40], "inputs": np.s_[:, :, 7:40], "values": np.abs(kernel) < 0.09, "all": ...}
    kernel[where[pruned]] = 0
    model.get_layer("res5a_branch2b").set_weights([kernel])
    rk.save_weights(model, tmp_path / "w.h5")
    for path in (tmp_path / "w.h5", w.safe(tmp_path / "w.safetensors", w.state_dict(weights_of(model)))):
        assert_close(rk.resnet(weights=path, variant="torchvision").get_weights(), model.get_weights(), 0)


def test_endless_nesting(refused, tmp_path):
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file["layers/again"] = file.create_group("layers")
    refused(tmp_path / "w.h5", "levels of nesting")


def test_nothing_in_a_config_is_built(model, tmp_path, monkeypatch):
    model.save(tmp_path / "good.keras")
    with zipfile.ZipFile(tmp_path / "good.keras") as good, zipfile.ZipFile(tmp_path / "m.keras", "w") as changed:
        config = json.loads(good.read("config.json"))
        config["config"]["layers"][-1]["config"]["kernel_initializer"] = {"module": "absent", "class_name": "Absent"}
        changed.writestr("config.json", json.dumps(config))
        changed.writestr("model.weights.h5", good.read("model.weights.h5"))
    monkeypatch.setattr(zipfile.ZipFile, "_extract_member", None)
    assert_close(rk.resnet(weights=tmp_path / "m.keras").get_weights(), model.get_weights(), 0)


def test_relatives_are_refused_by_name(refused, tmp_path):
    for name, message in [("stage1_unit1_bn1", "qubvel"), ("conv2_1_1x1_reduce", "VGGFace"), ("stem.conv", "v2")]:
        refused(w.classic(tmp_path / "w.h5", {name: [np.ones((1, 1, 2, 2))]}), message)
    state = w.state_dict(weights_of(tiny()))
    grouped = {key: value[:, :1].copy() if key.endswith("conv2.weight") else value for key, value in state.items()}
    refused(w.safe(tmp_path / "next", grouped), "ResNeXt")
    refused(w.safe(tmp_path / "se", state | {"layer1.0.se.fc1.weight": np.ones(3)}), "SE-ResNet")
    refused(w.safe(tmp_path / "d", state | {"conv1.0.weight": np.ones(3)}), "ResNet-D")
    refused(w.safe(tmp_path / "bert", {"embeddings.weight": np.ones(3)}), "no ResNet")


@pytest.fixture(scope="module")
def originals(weights, tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("originals"), tiny("keras-frcnn")
    source.save(folder / "a.keras")
    source.save_weights(folder / "b.weights.h5")
    rk.save_weights(source, folder / "c.h5")
    w.classic(folder / "d.h5", weights, version=None)
    w.safe(folder / "e", w.state_dict(weights_of(tiny()), "transformers"))
    return sorted(folder.iterdir())


@settings(max_examples=120)
@given(st.integers(0, 4), st.integers(0, 2**32), st.sampled_from(["cut", "byte"]))
def test_a_damaged_file_loads_what_it_holds_or_is_refused(originals, model, tmp_path, which, seed, how):
    random, data = np.random.default_rng(seed), bytearray(originals[which].read_bytes())
    position = int(len(data) ** random.uniform(0.3, 1))  # headers are near the start
    if how == "cut":
        del data[position:]
    else:
        data[position] ^= int(random.integers(1, 256))
    (tmp_path / "damaged").write_bytes(data)
    before = randomise(model, seed=1).get_weights()
    rk.load_weights(model, originals[which], force=True)
    whole = model.get_weights()
    model.set_weights(before)
    try:
        report = rk.load_weights(model, tmp_path / "damaged", force=which == 4)
    except rk.WeightsError:
        assert_close(model.get_weights(), before, 0)
    else:
        loaded = zip(model.weights, whole, strict=True)
        assert set(report.left) <= {"fc5"}
        assert sum((v.numpy() != value).sum() for v, value in loaded if v.path.split("/")[0] in report.loaded) <= 1
