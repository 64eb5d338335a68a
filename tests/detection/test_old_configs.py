"""Reading config.pickle: every way that it was written, and nothing else."""

import collections
import contextlib
import os
import pickle
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras import WeightsError
from resnet_keras.detection.old.configs import read_class_list, read_pickle
from tests.detection.old_files import CLASSES, pickled


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("configs") / "config.pickle"

    def read_bytes(data):
        path.write_bytes(data)
        return read_pickle(path)

    return read_bytes


@pytest.mark.parametrize("protocol", range(6))
def test_every_protocol_is_read_without_an_import(read, protocol):
    choices = read(pickled(protocol))
    assert (choices.classes, choices.size, choices.anchors[:2]) == (CLASSES, 120, [[32, 32], [32 * 0.7, 32 * 1.4]])
    assert "keras_frcnn" not in sys.modules


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_python_2s_old_style_instance_and_byte_strings(read, line_end):
    state = pickled(0).partition(b"Rp4\n")[2].replace(b"Vplum\n", b"S'pr\\xc3\\xbcne'\n")
    data = b"(ikeras_frcnn.config\nConfig\np0\n" + state
    assert read(data.replace(b"\n", line_end)).classes == ["pear", "apple", "prüne"]


def test_background_is_last_whether_or_not_it_is_listed(read):
    assert read(pickled(class_mapping={"b": 1, "a": 0})).classes == ["a", "b"]


def test_nothing_that_a_pickle_names_is_run(read, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for value in (Trap(), np.float64(4), collections.OrderedDict()):
        with pytest.raises(WeightsError, match=r"it names .* only plain values"):
            read(pickled(std_scaling=value))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickled(im_size=None), "has no im_size"),
        (pickled(im_size=10**6), "im_size must be from 32"),
        (pickled(network="vgg"), "backbone vgg"),
        (pickled(rpn_stride=8), "rpn_stride is 8"),
        (pickled(anchor_box_ratios=[1, 2]), "anchor_box_ratios"),
        (pickled(std_scaling=float("nan")), "std_scaling"),
        (pickled(class_mapping=None), "no class_mapping"),
        (pickled(class_mapping={"a": 0, "b": 2}), "without a gap"),
        (pickle.dumps({}), "holds a dict"),
        (pickled()[:100], "cut short"),
        (bytes(2**20 + 1), "past the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_config_is_named(read, data, message):
    with pytest.raises(WeightsError, match=message):
        read(data)


@given(st.integers(0, 5), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 255)), min_size=1, max_size=4))
def test_damage_gives_a_clear_error_or_usable_settings(read, protocol, changes):
    data = bytearray(pickled(protocol))
    for place, value in changes:
        data[place % len(data)] = value
    with contextlib.suppress(WeightsError):
        assert np.min(read(bytes(data)).anchors) > 0


def test_a_blank_line_that_was_trained_as_a_class_keeps_its_place(tmp_path):
    (path := tmp_path / "classes.txt").write_text("cat\n\ndog\n")
    assert read_class_list(path, 2, None).classes == ["cat", "dog"]
    assert read_class_list(path, 3, None).classes == ["cat", "blank line 2", "dog"]


def test_names_in_another_encoding_are_refused_and_not_garbled(tmp_path):
    (path := tmp_path / "classes.txt").write_text("caf\u00e9\nth\u00e9\n", "cp1252")
    with pytest.raises(ValueError, match="save it as UTF-8"):
        read_class_list(path, 2, None)
