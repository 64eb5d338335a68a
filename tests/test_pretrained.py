"""The published weights, against timm's numbers."""

import keras
import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.utils.resizing import prepare
from resnet_keras.weights.presets import PRESETS
from resnet_keras_cli import run
from tests.helpers import REAL, SHARED, assert_close, needs_shared, resnet50_by_hand

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("pretrained"),
]  # the fixture skips where nothing can be downloaded


def photos():
    expected = np.load(SHARED / "imagenet" / "timm_reference.npz")
    return [SHARED / "imagenet" / "photos" / str(name) for name in expected["files"]], expected


@needs_shared
@pytest.mark.parametrize("preset", ["resnet50.a1_in1k", "resnet50.tv_in1k", "resnet18.a1_in1k"])
def test_presets_equal_timm_and_convert_unchanged(preset, tmp_path):
    (paths, expected), weights = photos(), str(tmp_path / "w.h5")
    assert run(["convert", preset, weights]) == 0
    model, unconverted = (rk.resnet(weights=one, classifier_activation=None) for one in (weights, preset))
    assert_close(model.get_weights(), unconverted.get_weights(), 0)
    assert rk.classify(model, paths[:4]) == rk.classify(unconverted, paths[:4])
    crops = np.stack([prepare(path, PRESETS[preset].pixels, (224, 224, 3)) for path in paths[:16]])
    assert_close(model(crops), expected[f"{preset}/logits"])
    best = [predictions[0].index for predictions in rk.classify(model, paths)]
    assert (best == expected[f"{preset}/top1"]).sum() >= 199
    for name, features in rk.resnet(weights=weights, outputs=("C2", "C3", "C4", "C5"))(expected["patch"]).items():
        assert_close(features[..., :16], expected[f"{preset}/{name}"])


@pytest.mark.parametrize("preset", ["resnet50.a1_in1k", "resnet50.tv_in1k", "resnet34.a1_in1k", "resnet18.a1_in1k"])
def test_presets_equal_timm_on_the_bundled_photo(preset):
    expected = np.load(REAL / "timm.npz")
    crop = prepare(rk.SAMPLE_PHOTO, PRESETS[preset].pixels, (224, 224, 3))
    assert_close(rk.resnet(weights=preset, classifier_activation=None)(crop[None]), expected[f"{preset}/logits"])
    for name, features in rk.resnet(weights=preset, outputs=("C2", "C3", "C4", "C5"))(expected["patch"]).items():
        assert_close(features[..., :16], expected[f"{preset}/{name}"])


def test_detrs_backbone_equals_timms_network_with_its_weights():
    expected = np.load(REAL / "timm.npz")
    for name, features in rk.resnet(weights="resnet50.detr_coco", outputs=("C2", "C5"))(expected["patch"]).items():
        assert_close(features[..., :16], expected[f"resnet50.detr_coco/{name}"])


def test_composed_by_hand_labels_photos_as_resnet50_does(tmp_path):
    assert run(["convert", "imagenet", path := str(tmp_path / "resnet50.h5")]) == 0
    image = keras.Input((None, None, 3))
    model = keras.Model(image, resnet50_by_hand(rk.Preprocessing("imagenet")(image), "torchvision"))
    assert not rk.load_weights(model, path).left
    images = [rk.SAMPLE_PHOTO, *(photos()[0][:6] if SHARED.is_dir() else [])]
    labelled = rk.classify(model, images)
    assert labelled == rk.classify(rk.ResNet50(), images)
    assert "cat" in labelled[0][0].label


def test_the_same_weights_under_transformers_names():
    from huggingface_hub import hf_hub_download

    hf_hub_download("microsoft/resnet-50", "config.json")
    model = rk.resnet(weights=hf_hub_download("microsoft/resnet-50", "model.safetensors"))
    assert_close(model.get_weights(), rk.ResNet50().get_weights(), 0)


@needs_shared
def test_lower_precision_keeps_the_accuracy(pretrained):
    paths, expected = photos()
    hits = {
        precision: sum(best[0].index == label for best, label in zip(found, expected["labels"], strict=True))
        for precision in ("float32", "bfloat16", "int8")
        if (found := rk.classify(pretrained, paths, 1, precision))
    }
    assert hits["float32"] - hits["bfloat16"] <= 1  # half a point of 200
    assert hits["float32"] - hits["int8"] <= 2
