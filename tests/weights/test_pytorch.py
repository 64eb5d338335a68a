"""State dicts under other names and in other wrappers, and the configs that come with them."""

import argparse
import collections
import contextlib
import json
import os
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from resnet_keras.weights.formats import old_torch_files
from tests.helpers import assert_close, pixels, tiny
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.fixture(scope="module")
def model():
    return tiny()


@pytest.fixture
def state(model):
    return w.state_dict(weights_of(model))


def opened(path, variant="torchvision", **arguments):
    return rk.resnet(None, path, variant, classifier_activation=None, **arguments)(pixels())


def under(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def checkpoint(path, zipped=True, **entries):
    torch = pytest.importorskip("torch")
    for key, value in entries.items():
        if isinstance(value, dict) and "weight" in str(next(iter(value), "")):
            entries[key] = {name: torch.from_numpy(array) for name, array in value.items()}
    torch.save(entries, path, _use_new_zipfile_serialization=zipped)
    return path


def test_numbered_children_under_a_top_without_a_bias(model, state, tmp_path):
    numbers = {
        "conv1": "0.0",
        "bn1": "0.1",
        "layer1": "0.4",
        "layer2": "0.5",
        "layer3": "0.6",
        "layer4": "0.7",
        "fc": "2",
    }
    bias = state.pop("fc.bias")
    state = {re.sub(r"^\w+", lambda name: numbers[name[0]], key): value for key, value in state.items()}
    assert_close(opened(w.safe(tmp_path / "w", under("module.", state))) + bias, model(pixels()))


def test_two_layers_called_fc_are_two_layers(state, tmp_path):
    path = w.safe(tmp_path / "w", under("resnet.", state) | {"fc.weight": np.ones((5, 5), "float32")})
    with pytest.raises(rk.WeightsError, match="head that we cannot rebuild"):
        opened(path)


def test_a_backbone_under_convs_is_not_taken_to_be_undilated(tmp_path):
    model = tiny(include_top=False, output_stride=8)
    head = {"classifier.0.weight": np.ones((2, 128, 1, 1), "float32")}
    path = w.safe(tmp_path / "w", under("backbone.", w.state_dict(weights_of(model))) | head)
    with pytest.raises(rk.WeightsError, match="output_stride=8"):
        opened(path)
    assert_close(opened(path, output_stride=8), model(pixels()))


def test_a_model_that_holds_its_own_mean_is_asked_for_its_pixels(model, state, tmp_path):
    path = w.safe(tmp_path / "w", under("net.", state) | {"mean": np.ones(3, "float32")})
    with pytest.raises(rk.WeightsError, match="pixels="):
        opened(path)
    assert_close(opened(path, pixels="torch"), model(pixels()))


def test_counters_are_passed_over_and_a_head_in_a_dict_of_its_own_is_not(model, state, tmp_path):
    head = {role: state.pop(f"fc.{role}") for role in ("weight", "bias")}
    path = checkpoint(tmp_path / "w", model=state | {"n_averaged": np.array(3)}, gloss=head, epochs=range(3))
    assert_close(opened(path), model(pixels()))


def test_a_weighted_layer_in_front_of_the_stem_is_not_dropped(state, tmp_path):
    path = w.safe(tmp_path / "w", under("net.", state) | {"mix.weight": np.ones((3, 3, 1, 1), "float32")})
    with pytest.raises(rk.WeightsError, match="mix has weights"):
        opened(path, include_top=False, output_stride=32)


def test_part_chooses_by_prefix_or_key(model, state, tmp_path):
    other = w.state_dict(weights_of(tiny(seed=1)))
    by_prefix = w.safe(tmp_path / "moco", under("module.encoder_k.", other) | under("module.encoder_q.", state))
    by_key = checkpoint(tmp_path / "dino", student=other, teacher=under("backbone.", state))
    for path, part in ((by_prefix, "encoder_q"), (by_key, "teacher")):
        with pytest.raises(rk.WeightsError, match=rf"2 networks: pass .*{part}"):
            opened(path)
        with pytest.raises(rk.WeightsError, match="no network under 'encoder'"):
            opened(path, part="encoder")
        assert_close(opened(path, part=part), model(pixels()))


class Settings:
    """It must never be built from a file."""

    def __setstate__(self, state):
        raise AssertionError("code from a file was run")


@pytest.mark.parametrize("zipped", [True, False])
def test_harmless_extras_are_passed_over(zipped, model, state, tmp_path):
    torch, mine = pytest.importorskip("torch"), Settings()
    mine.rate = 0.1
    extras = {
        "args": argparse.Namespace(data=Path("photos")),
        "best": np.float64(0.9),
        "history": collections.defaultdict(list, losses=[np.ones(3)]),
        "loss": torch.nn.CrossEntropyLoss(),
        "settings": mine,
    }
    state = under("model.", state) | {"criterion.weight": np.ones(5, "float32")}
    assert_close(opened(checkpoint(tmp_path / "w", zipped, state_dict=state, **extras)), model(pixels()))


@given(st.sampled_from(["float16", "bfloat16", "float32", "float64", "int64"]), st.integers(0, 3), st.integers(1, 3))
def test_the_old_format_gives_pytorchs_values_for_views_of_one_storage(tmp_path_factory, dtype, start, step):
    torch, path = pytest.importorskip("torch"), tmp_path_factory.mktemp("old") / "w"
    whole = torch.arange(120).to(getattr(torch, dtype)).reshape(4, 5, 6)
    saved = {"view": whole[start:, ::step].permute(2, 0, 1), "parameter": torch.nn.Parameter(whole[1].float())}
    torch.save(saved, path, _use_new_zipfile_serialization=False)
    found = old_torch_files.load(path, lambda _: dict)
    assert all(np.array_equal(found[key].read().astype(float), saved[key].detach().double()) for key in saved)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(rk.WeightsError, match="cut short"):
        old_torch_files.load(path, lambda _: dict)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_call_in_a_pickle_is_refused_and_not_made(zipped, state, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(rk.WeightsError, match=r"Python objects that call \w+\.mkdir"):
        opened(checkpoint(tmp_path / "w", zipped, state_dict=state, extra=Call()))
    assert not (tmp_path / "made").exists()


def test_a_pickled_model_is_named(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.Sequential(torch.nn.Conv2d(3, 4, 7)), tmp_path / "w")
    with pytest.raises(rk.WeightsError, match=r"pickled whole model.*state_dict\(\)"):
        opened(tmp_path / "w")


def test_the_config_in_an_openmmlab_checkpoint(tmp_path):
    model = tiny("detectron2", include_top=False, include_preprocessing=False)
    state = under("backbone.", w.state_dict(weights_of(model)))
    config = "model = dict(data_preprocessor=dict(mean=[1, 2, 3], std=[4, 5, 6], bgr_to_rgb=False),\n"
    config += "backbone=dict(type='ResNet', depth=50, style='caffe', %s))"
    path = checkpoint(tmp_path / "w", state_dict=state, meta={"cfg": config % "init=1 / 0"})
    assert_close(opened(path, None), model((pixels()[..., ::-1] - [1, 2, 3]) / [4, 5, 6]))
    with pytest.raises(rk.WeightsError, match="needs variant='detectron2'"):
        opened(path)
    with pytest.raises(rk.WeightsError, match="strides and dilation"):
        opened(checkpoint(path, state_dict=state, meta={"cfg": config % "dilations=(1, 1, 2, 4)"}), None)


def beside(folder, **configs):
    for name, config in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(config))
    return folder


def test_timms_config(tmp_path):
    model = tiny(classes=2, classifier_activation=None, pooling="max", output_stride=16)
    w.safe(tmp_path / "model.safetensors", w.state_dict(weights_of(model)))
    config = {"architecture": "resnet50", "global_pool": "max", "label_names": {"1": "dog", "0": "cat"}}
    config |= {
        "model_args": {"output_stride": 16},
        "pretrained_cfg": {"input_size": [3, 32, 48], "crop_mode": "squash"},
    }
    assert_close(opened(beside(tmp_path, config=config), None), model(pixels()))
    ours = rk.resnet(weights=tmp_path)
    assert {found.index: found.label for found in rk.classify(ours, pixels())[0]} == {0: "cat", 1: "dog"}
    fed = ours.get_layer("preprocessing").pixels
    assert (fed.sides, fed.squash) == ((32, 48), True)
    for change, message in [
        ({"model_args": {"act_layer": "silu"}}, "act_layer"),
        ({"pretrained_cfg": {"crop_mode": "border"}}, "crop_mode"),
        ({"global_pool": "avgmax"}, "pools by 'avgmax'"),
    ]:
        with pytest.raises(rk.WeightsError, match=message):
            opened(beside(tmp_path, config=config | change))


@pytest.mark.parametrize(
    ("processor", "feed", "sides"),
    [
        ({"do_normalize": False, "size": {"height": 32, "width": 48}}, lambda x: x / 255, (32, 48)),
        (
            {"do_rescale": False, "image_mean": [9, 8, 7], "image_std": 2, "size": 64},
            lambda x: (x - [9, 8, 7]) / 2,
            (64, 64),
        ),
    ],
)
def test_transformers_config(processor, feed, sides, tmp_path):
    model = tiny(include_preprocessing=False)
    w.safe(tmp_path / "model.safetensors", w.state_dict(weights_of(model), "transformers"))
    beside(tmp_path, config={"problem_type": "multi_label_classification"}, preprocessor_config=processor)
    ours = rk.resnet(weights=tmp_path)
    assert_close(ours(pixels()), keras.ops.sigmoid(model(feed(pixels()))))
    assert ours.get_layer("preprocessing").pixels.sides == sides


@given(st.floats(0.3, 1), st.integers(1, 255), st.booleans())
def test_a_damaged_checkpoint_opens_or_is_refused(model, tmp_path_factory, power, change, zipped):
    state, path = w.state_dict(weights_of(model)), tmp_path_factory.mktemp("damaged") / "w"
    data = bytearray(checkpoint(path, zipped, args=argparse.Namespace(rate=0.1), state_dict=state).read_bytes())
    data[int(9000**power)] ^= change  # The pickle is at the start.
    path.write_bytes(data)
    with contextlib.suppress(rk.WeightsError):
        assert opened(path, include_top=False).shape == (2, 2, 2, 128)
