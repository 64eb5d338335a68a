"""The SavedModel folders of tf.keras, written here in its layout."""

import json
import shutil

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from tests.helpers import assert_close, pixels, randomise, tiny


def field(number, data):
    """One field of a protocol buffer that holds bytes."""
    size, length = len(data), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + data


def record(path, kind, description):
    return field(1, field(3, path.encode()) + field(4, kind.encode()) + field(5, json.dumps(description).encode()))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, base = tmp_path_factory.mktemp("saved"), tiny("keras-applications", include_top=False)
    head = [keras.layers.GlobalMaxPooling2D(), keras.layers.BatchNormalization(), keras.layers.Dense(3, "sigmoid")]
    model = randomise(keras.Sequential([keras.Input((None, None, 3)), base, *head]))
    model.save(folder / "m.h5")
    with h5py.File(folder / "m.h5") as file:
        records = [record("root", "_tf_keras_sequential", json.loads(file.attrs["model_config"]))]
    owners = {}
    for index, layer in enumerate([*base.layers, *head]):
        records.append(record(f"root.layer-{index}", "_tf_keras_layer", {"name": layer.name}))
        owners[f"layer-{index}"] = tf.train.Checkpoint(**{v.name: tf.Variable(v.numpy()) for v in layer.weights})
    tf.train.Checkpoint(**owners).write(str(folder / "model" / "variables" / "variables"))
    (folder / "model" / "keras_metadata.pb").write_bytes(b"".join(records))
    return folder / "model", np.asarray(model(pixels(), training=False))


def test_opens_without_its_graph(saved):
    folder, expected = saved
    assert_close(rk.resnet(weights=folder)(pixels()), expected)


def test_one_without_a_description_is_named(saved, tmp_path):
    shutil.copytree(saved[0] / "variables", tmp_path / "variables")
    with pytest.raises(rk.WeightsError, match=r"SavedModel without keras_metadata\.pb"):
        rk.resnet(weights=tmp_path)


@given(st.integers(0, 2), st.floats(0, 0.999), st.booleans())
def test_a_damaged_one_is_refused_or_gives_its_weights(saved, tmp_path_factory, which, share, is_cut):
    folder = shutil.copytree(saved[0], tmp_path_factory.mktemp("damaged") / "model")
    path = sorted(path for path in folder.rglob("*") if path.is_file())[which]
    data = bytearray(path.read_bytes())
    data[int(share * len(data))] ^= 0x80
    path.write_bytes(data[: int(share * len(data))] if is_cut else data)
    try:
        model = rk.resnet(weights=folder)
    except rk.WeightsError:
        return
    assert_close(model(pixels()), saved[1])
