"""Changed blocks, the stem's map, and two backbones in one model."""

import keras
import numpy as np
import pytest
from keras import layers

import resnet_keras as rk
from tests.helpers import TINY, TINY_BASIC, assert_close, pixels, randomise, tiny

X = pixels()


def excite(x):
    """It has an add of its own, which must not pass for the block's."""
    pooled = layers.Add()([layers.GlobalAveragePooling2D()(x), layers.GlobalMaxPooling2D()(x)])
    return layers.Multiply()([x, layers.Dense(x.shape[-1], "sigmoid")(pooled)])


def save_in_all_ways(model, folder):
    model.save(folder / "m.keras")
    model.save_weights(folder / "m.weights.h5")
    rk.save_weights(model, folder / "m.h5")
    return sorted(folder.glob("m.*"))


@pytest.mark.parametrize("variant", ["torchvision", "keras-v2"])
def test_before_add_changes_the_branch_and_weights_still_load(variant, tmp_path):
    plain = tiny(variant)
    rk.save_weights(plain, tmp_path / "plain.h5")
    doubled = rk.resnet(weights=tmp_path / "plain.h5", before_add=lambda x: 2 * x)
    for layer in plain.layers:
        if (layer.name.startswith("bn") and layer.name.endswith("2c")) or layer.name.endswith("_3_conv"):
            for weight in layer.weights[:2]:
                weight.assign(2 * weight)
    assert_close(doubled(X), plain(X))

    excited = tiny(variant, before_add=excite)
    report = rk.load_weights(excited, tmp_path / "plain.h5")
    assert (len(report.left), report.unused) == (6, [])
    assert_close(rk.Predictor(excited)(X), excited(X))
    assert rk.split(excited)[0].output.shape[-1] == 64


def test_before_add_must_keep_the_shape():
    with pytest.raises(ValueError, match="before_add must give"):
        rk.identity_block(keras.Input((8, 8, 4)), 3, [4, 4], 2, "b", before_add=layers.GlobalAveragePooling2D())


@pytest.mark.parametrize("step", [excite, lambda x: layers.Conv2D(x.shape[-1], 1)(x), lambda x: layers.ReLU()(x)])
def test_a_changed_network_never_reopens_as_the_plain_one(step, tmp_path):
    model = tiny(before_add=step, include_top=False)
    for path in save_in_all_ways(model, tmp_path):
        with pytest.raises(rk.WeightsError, match="a layer that ResNet has not"):
            rk.resnet(weights=path, include_top=False)
        with pytest.raises(rk.WeightsError, match="a layer that the model's has not"):
            rk.load_weights(tiny(include_top=False), path)
        again = tiny(seed=1, before_add=step, include_top=False)
        assert rk.load_weights(again, path).left == []
        assert_close(again(X), model(X))


@pytest.mark.parametrize("variant", ["torchvision", "keras-frcnn", "keras-v2"])
def test_c1_is_the_stems_map_at_stride_2(variant, tmp_path):
    model = tiny(variant, outputs=("C1", "C2"))
    c1, stage = model(X)["C1"], rk.stages(model)["C1"]
    assert c1.shape[1:] == (21, 32, 4) == (*stage.size(41, 64), stage.channels)
    assert stage.stride == 2
    rk.save_weights(model, tmp_path / "m.h5")
    assert_close(rk.resnet(TINY, tmp_path / "m.h5", outputs="C1")(X), c1)


def test_imagenet_finds_the_preset_for_a_network_with_an_added_block(pretrained):
    x = image = keras.Input((None, None, 3))
    x = rk.stem(x, variant="torchvision")
    for number in (2, 3, 4, 5):
        x = rk.stage(x, number, 18, variant="torchvision")
    model = keras.Model(image, rk.identity_block(x, 3, [512, 512], 5, "c", variant="torchvision"))
    report = rk.load_weights(model, "imagenet")
    assert report.source == "resnet18.a1_in1k"
    assert report.left == ["res5c_branch2a", "bn5c_branch2a", "res5c_branch2b", "bn5c_branch2b"]
    assert_close(*(one.get_layer("res5b_branch2b").get_weights() for one in (model, pretrained)))


def pair(prefixes=("rgb", "depth")):
    image = keras.Input((None, None, 3))
    backbones = [
        rk.resnet(depth, None, variant, pooling="avg", input_tensor=image, prefix=prefix)
        for depth, variant, prefix in zip((TINY, TINY_BASIC), ("keras-frcnn", "torchvision"), prefixes, strict=True)
    ]
    joined = layers.Concatenate()([one.output for one in backbones])
    return keras.Model(image, layers.Dense(3)(joined)), backbones


@pytest.mark.parametrize("prefixes", [("rgb", "depth"), ("", "b"), ("a", "a_b")])
def test_two_backbones_are_loaded_apart_and_saved_together(prefixes, tmp_path):
    model, backbones = pair(prefixes)
    randomise(model)
    sources = [tiny("keras-frcnn", 1, pooling="avg", pixels="0..1"), tiny(depth=TINY_BASIC, seed=2, pooling="avg")]
    for prefix, source in zip(prefixes, sources, strict=True):
        rk.save_weights(source, tmp_path / "source.h5")
        rk.load_weights(model, tmp_path / "source.h5", prefix=prefix)
    assert_close([one(X) for one in backbones], [one(X) for one in sources])

    for path in save_in_all_ways(model, tmp_path):
        again, _ = pair(prefixes)
        report = rk.load_weights(again, path)
        assert report.left == report.unused == []
        assert_close(again(X), model(X))
        for prefix, source in zip(prefixes, sources, strict=True):
            assert_close(rk.resnet(weights=path, part=prefix, pooling="avg")(X), source(X))
        with pytest.raises(rk.WeightsError, match=f"part={prefixes[1]!r}"):
            rk.resnet(weights=path)
    assert_close(keras.saving.load_model(tmp_path / "m.keras")(X), model(X))


def test_a_failure_in_the_second_backbone_leaves_the_first_as_it_was(tmp_path):
    rk.save_weights(randomise(pair(("a", "b"))[0]), tmp_path / "m.h5")
    model, _ = pair(("a", "c"))
    before = model.get_weights()
    with pytest.raises(rk.WeightsError, match="part='b'"):
        rk.load_weights(model, tmp_path / "m.h5")
    assert all(map(np.array_equal, before, model.get_weights()))


def test_stages_of_two_backbones():
    model, (rgb, depth) = pair()
    rk.set_trainable(model, False)
    rk.set_trainable(model, (5,), "depth")
    assert not rgb.trainable_weights
    assert [name for name, stage in rk.stages(model, "depth").items() if stage.trainable] == ["C5"]
    assert rk.stages(depth) == rk.stages(model, "depth")
    with pytest.raises(ValueError, match="more than one ResNet"):
        rk.stages(model)


def test_a_lone_backbone_with_a_prefix_is_as_any_other(tmp_path):
    model = tiny(prefix="left", classes=["cat", "dog"])
    (expected,) = rk.classify(model, rk.SAMPLE_PHOTO)
    for path in save_in_all_ways(model, tmp_path):
        (found,) = rk.classify(rk.resnet(weights=path), rk.SAMPLE_PHOTO)
        assert found[0].label == expected[0].label
        assert found[0].score == pytest.approx(expected[0].score, abs=1e-5)
