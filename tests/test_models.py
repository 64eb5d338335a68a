import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import resnet_keras as rk
from resnet_keras.network.layer_names import position_of
from tests import reference
from tests.helpers import (
    TINY,
    TINY_BASIC,
    V1_VARIANTS,
    assert_close,
    by_hand,
    finish,
    pixels,
    randomise,
    start_python,
    tiny,
)


@pytest.mark.parametrize("depth", [TINY, TINY_BASIC])
@pytest.mark.parametrize("variant", V1_VARIANTS)
def test_each_variant_equals_numpy_on_odd_and_even_sizes(variant, depth):
    model = tiny(variant, depth=depth, include_top=False, include_preprocessing=False)
    for x in (pixels(45, 64) / 255, pixels(66, 39) / 255):
        assert_close(model(x), reference.forward(reference.weights_of(model), x, variant), 1e-5)


def test_blocks_by_hand_default_to_the_keras_frcnn_network():
    model, x = randomise(by_hand()), pixels() / 255
    assert_close(model(x), reference.forward(reference.weights_of(model), x, "keras-frcnn"), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("depth", [50, 101, 152])
def test_equals_keras_applications(depth, tmp_path):
    theirs = randomise(getattr(keras.applications, f"ResNet{depth}")(weights=None, include_top=False))
    theirs.save_weights(tmp_path / "w.weights.h5")
    ours = rk.resnet(depth, tmp_path / "w.weights.h5", "keras-applications", include_preprocessing=False)
    for x in (pixels(64, 96, 1) / 255, pixels(75, 53, 1) / 255):
        assert_close(ours(x), theirs(x))


def test_parameter_counts_are_torchvisions():
    for build, count in ((rk.ResNet18, 11_689_512), (rk.ResNet34, 21_797_672)):
        model = build(weights=None, norm="batch")
        assert sum(np.prod(weight.shape) for weight in model.trainable_weights) == count


@settings(max_examples=12)
@given(st.sampled_from(V1_VARIANTS), st.sampled_from([32, 16, 8]), st.integers(8, 99), st.integers(8, 99))
def test_stages_tell_the_true_shapes(variant, output_stride, height, width):
    model = rk.resnet(TINY, None, variant, outputs=("C2", "C3", "C4", "C5"), output_stride=output_stride)
    stages = rk.stages(model)
    for name, output in model(pixels(height, width, 1)).items():
        assert output.shape[1:] == (*stages[name].size(height, width), stages[name].channels)
        assert stages[name].stride == min(2 ** int(name[1]), output_stride)


@pytest.mark.parametrize(
    ("variant", "depth"), [("torchvision", TINY), ("keras-frcnn", TINY), ("torchvision", TINY_BASIC)]
)
def test_dilation_only_adds_cells(variant, depth):
    dense = tiny(variant, depth=depth, include_top=False, output_stride=8)(pixels(97, 64))
    assert_close(dense[:, ::4, ::4], tiny(variant, depth=depth, include_top=False)(pixels(97, 64)))


def test_one_output_is_a_tensor_and_later_stages_are_left_out():
    model = tiny(outputs="C3", pooling="max")
    assert list(rk.stages(model)) == ["C1", "C2", "C3"]
    assert model(pixels()).shape == (2, 32)
    assert "frozen" in repr(rk.summary(tiny(trainable=(5,))))


@pytest.mark.parametrize("preprocess", [True, False])
@pytest.mark.parametrize("channels", [1, 4, 6])
def test_other_channel_counts_keep_the_pretrained_stem(channels, preprocess, tmp_path):
    rk.save_weights(tiny(), path := tmp_path / "w.h5")
    rgb = pixels(channels=1).repeat(3, axis=-1) if channels == 1 else pixels()
    arguments = {"weights": path, "include_top": False, "include_preprocessing": preprocess}
    model = rk.resnet(**arguments, input_shape=(None, None, channels))
    assert_close(model(rgb[..., np.arange(channels) % 3]), rk.resnet(**arguments)(rgb))


def test_builds_on_a_given_tensor():
    image = keras.Input((41, 64, 3))
    assert_close(tiny(input_tensor=keras.layers.Rescaling(255)(image))(pixels() / 255), tiny()(pixels()))


def test_split_halves_share_weights_and_take_crops_of_any_size():
    model = tiny(pooling="avg", input_shape=(41, 64, 3))
    features, classifier = rk.split(model)
    randomise(model, seed=1)
    assert_close(classifier(features(pixels())), model(pixels()))
    assert classifier(np.ones((3, 14, 14, 64), "float32")).shape == (3, 128)


def moved_stages(model):
    before = {weight.path: weight.numpy() for weight in model.weights}
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.train_on_batch(pixels(), np.ones((2, 5)))
    moved = {weight.path.split("/")[0] for weight in model.weights if (weight.numpy() != before[weight.path]).any()}
    return {place.stage if (place := position_of(name)) else "top" for name in moved}, moved


@pytest.mark.parametrize("norm", ["fixed", "batch"])
def test_exactly_the_stages_asked_for_move(norm):
    model = tiny(trainable=(4, 5), norm=norm)
    stages, layers = moved_stages(model)
    assert stages == {4, 5, "top"}
    assert any(name.startswith("bn") for name in layers) == (norm == "batch")
    model.trainable = False
    rk.set_trainable(model, (1, 3))
    assert moved_stages(model)[0] == {1, 3, "top"}
    rk.set_trainable(model, False)
    assert moved_stages(model)[0] == {"top"}


@pytest.mark.parametrize(
    ("variant", "norm"), [("torchvision", "fixed"), ("torchvision", "batch"), ("keras-frcnn", "fixed")]
)
def test_learns_from_random_weights(variant, norm):
    labels, x = np.arange(64) % 2, pixels(32, 32, 64) / 2
    x[labels == 0, ::4] += 120
    x[labels == 1, :, ::4] += 120
    model = rk.resnet(TINY_BASIC, None, variant, classes=2, norm=norm)
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    model.fit(x[:48], labels[:48], batch_size=16, epochs=25, verbose=0)
    assert (np.argmax(model(x[48:]), axis=1) == labels[48:]).mean() >= 0.9


@pytest.mark.parametrize("variant", ["torchvision", "keras-frcnn"])
def test_a_deep_random_network_starts_with_tame_logits(variant):
    logits = rk.ResNet101(None, variant, classifier_activation=None)(pixels(64, 64))
    assert 0.05 < np.std(logits) < 10


@pytest.mark.parametrize("mixed", ["mixed_float16", "mixed_bfloat16"], indirect=True)
def test_mixed_precision(mixed):
    low = tiny()(pixels())
    keras.config.set_dtype_policy("float32")
    assert low.dtype == "float32"
    assert_close(low, tiny()(pixels()), 0.05)


@pytest.mark.slow
def test_reloads_in_a_new_process_with_all_it_knew(tmp_path):
    names = list("abcde")
    model = tiny("keras-frcnn", classes=names)
    image = keras.Input((None, None, 3))
    twins = keras.Model(image, [model(image), tiny(seed=1)(image)])
    model.save(tmp_path / "one.keras")
    twins.save(tmp_path / "two.keras")
    code = """
import sys, keras, numpy as np, resnet_keras as rk
one, two = (keras.saving.load_model(f"{sys.argv[1]}/{name}.keras") for name in ("one", "two"))
np.save(f"{sys.argv[1]}/out.npy", two(np.load(f"{sys.argv[1]}/in.npy")))
rk.save_weights(one, f"{sys.argv[1]}/again.h5")
print(rk.classify(one, rk.SAMPLE_PHOTO)[0][0].label)"""
    np.save(tmp_path / "in.npy", pixels())
    assert finish(start_python(code, tmp_path)).strip() == rk.classify(model, rk.SAMPLE_PHOTO)[0][0].label
    assert_close(list(np.load(tmp_path / "out.npy")), twins(pixels()))
    assert_close(rk.resnet(weights=tmp_path / "again.h5", classifier_activation=None)(pixels()), model(pixels()))
    assert not any(isinstance(layer, keras.layers.Lambda) for layer in model.layers)


def test_keras_own_weight_files_bring_the_labels_into_a_blank_model(tmp_path):
    model, blank = tiny(classes=list("abcde")), tiny(seed=1)
    model.save_weights(tmp_path / "w.weights.h5")
    blank.load_weights(tmp_path / "w.weights.h5")
    assert rk.classify(blank, pixels()) == rk.classify(model, pixels())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"depth": 51}, "depth must be one of 18"),
        ({"variant": "timm"}, "variant must be one of"),
        ({"outputs": "C6"}, "outputs must be one of"),
        ({"outputs": ()}, "outputs must be one of"),
        ({"outputs": "C4", "include_top": True}, "ask for a top"),
        ({"include_top": False, "classes": 3}, "ask for a top"),
        ({"trainable": (0, 1)}, "stages from 1 to 5"),
        ({"norm": "group"}, "norm must be one of"),
        ({"output_stride": 4}, "output_stride"),
        ({"input_shape": (224, 224)}, "channels_last"),
        ({"classes": "cats"}, "list of names"),
        ({"weights": "imagenet", "variant": "mask-rcnn"}, "no ImageNet weights"),
        ({"weights": "imagnet"}, "no such file or preset"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        rk.resnet(**{"depth": TINY, "weights": None} | arguments)
