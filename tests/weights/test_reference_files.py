"""Files written by the real libraries give those libraries' numbers."""

import re

import keras
import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.graph.stages import stage_output
from tests.helpers import assert_close, reference_case, resnet50_by_hand, unpacked

pytestmark = pytest.mark.slow
FILES = [(path.parent.name, path.stem) for path in sorted(reference_case("").glob("*/*.xz"))]


@pytest.mark.parametrize(("case", "name"), [file for file in FILES if not file[0].startswith("torch")])
def test_gives_the_writers_numbers(case, name, tmp_path):
    expected, path = np.load(reference_case(case) / "expected.npz"), unpacked(case, name, tmp_path)
    model = rk.resnet(weights=path, include_preprocessing=False)
    taps = {f"c{stage}": stage_output(model, stage) for stage in (2, 3, 4, 5)}
    taps |= {"features": taps["c5"], "base_features": taps["c4"], "pooled": keras.ops.mean(taps["c5"], (1, 2))}
    if has_top := "probabilities" in expected and "notop" not in name:
        taps["probabilities"] = model.output
    assert (len(model.output.shape) == 2) == has_top
    tapped, compared = keras.Model(model.input, taps), 0
    for suffix in (key.removeprefix("input") for key in expected if key.startswith("input")):
        for tap, output in tapped(expected[f"input{suffix}"]).items():
            for match in filter(None, (re.fullmatch(rf"{tap}(?:_every(\d+))?{suffix}", key) for key in expected)):
                assert_close(output[..., :: int(match[1] or 1)], expected[match[0]])
                compared += 1
    assert compared
    if "pixels" in expected:
        key = "probabilities" if has_top else "pooled" if "pooled" in expected else "features"
        stated = "caffe" if "finetuned" in case else None
        from_pixels = rk.resnet(weights=path, pooling="avg" if key == "pooled" else None, pixels=stated)
        assert_close(from_pixels(expected["pixels"]), expected[key])
    path.unlink()


@pytest.mark.parametrize("name", [name for case, name in FILES if case.startswith("torch")])
def test_the_pytorch_port_whole_and_split(name, tmp_path):
    pytest.importorskip("torch")
    expected = np.load(reference_case("torch-ceilpool-resnet50") / "expected.npz")
    path = unpacked("torch-ceilpool-resnet50", name, tmp_path)
    model = rk.resnet(None, path, "pytorch-frcnn", classifier_activation=None, include_preprocessing=False)
    features, classifier = rk.split(model)
    assert_close(model(expected["input"]), expected["logits"])
    assert_close(classifier(expected["features"]), expected["classifier"][:, 0, 0])
    for suffix in (key.removeprefix("input") for key in expected if key.startswith("input")):
        assert_close(features(expected[f"input{suffix}"]), expected[f"features{suffix}"])


@pytest.mark.parametrize("load", [rk.load_weights, lambda model, path: model.load_weights(path, by_name=True)])
def test_composed_by_hand_gives_keras_1(load, tmp_path):
    expected = np.load(reference_case("keras1-resnet50") / "expected.npz")
    image = keras.Input((None, None, 3))
    model = keras.Model(image, resnet50_by_hand(image, "keras-frcnn"))
    load(model, unpacked("keras1-resnet50", "resnet50_weights_tf_dim_ordering_tf_kernels.h5", tmp_path))
    assert_close(model(expected["input"]), expected["probabilities"])
