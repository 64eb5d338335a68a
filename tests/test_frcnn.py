from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import resnet_keras as rk
from resnet_keras import frcnn
from tests.frcnn_models import MEANS, NN, detector, inputs
from tests.helpers import (
    TINY,
    TINY_BASIC,
    assert_close,
    needs_shared,
    pixels,
    randomise,
    reference_case,
    tiny,
    unpacked,
)
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.mark.slow
@pytest.mark.parametrize("by_keras", [False, True])
@pytest.mark.parametrize(("sampling", "suffix"), [("tf1", ""), ("tf2", "_tf2")])
def test_gives_the_originals_numbers_whole_and_split(sampling, suffix, by_keras, tmp_path):
    expected = np.load(reference_case("keras2-frcnn") / "expected.npz")
    path = unpacked("keras2-frcnn", "model_frcnn.hdf5", tmp_path)
    image, features, rois = keras.Input((None, None, 3)), keras.Input((None, None, 1024)), keras.Input((8, 4))
    whole = detector(frcnn, sampling=sampling)
    rpn = keras.Model(image, frcnn.rpn(frcnn.nn_base(image), 9))
    head = keras.Model([features, rois], frcnn.classifier(features, rois, 8, 4, sampling=sampling))
    for model in (whole, rpn, head):
        model.load_weights(path, by_name=True) if by_keras else rk.load_weights(model, path, force=sampling == "tf2")

    proposals = [expected["rpn_class"], expected["rpn_regress"]]
    verdicts = [expected[f"class_probabilities{suffix}"], expected[f"box_regression{suffix}"]]
    assert_close(whole([expected["input"], expected["rois"]]), proposals + verdicts)
    assert_close(rpn(expected["input"]), [*proposals, expected["base_features"]])
    assert_close(head([expected["base_features"], expected["rois"]]), verdicts)
    pooled = frcnn.RoiPoolingConv(14, 8, sampling)([expected["base_features"], expected["rois"]])
    assert_close(pooled[..., ::64], expected[f"roi_pooled_every64{suffix}"])


@needs_shared
def test_gives_bubbliiiings_numbers_from_its_own_pixels_and_rois(tmp_path):
    expected = np.load(reference_case("bubbliiiing-frcnn-tf2") / "expected.npz")
    model = detector(frcnn.Network("mask-rcnn", sampling="crop_and_resize"), classes=21)
    rk.load_weights(model, unpacked("bubbliiiing-frcnn-tf2", "voc_weights_resnet.h5", tmp_path))
    scores, deltas, *verdicts = model([expected["input"], expected["rois"]])
    assert_close(np.reshape(scores, (1, -1, 1)), expected["rpn_class"])
    assert_close(np.reshape(deltas, (1, -1, 4)), expected["rpn_regress"])
    assert_close(verdicts, [expected["class_probabilities"], expected["box_regression"]])


def test_crop_and_resize_is_tensorflows_and_stays_so_on_the_fast_path():
    maps = pixels(5, 7, 1, channels=64) / 255
    rois = np.array([[[0, 0, 1, 1], [0.3, 0.1, 0.3, 0.1], [-0.2, 0.5, 0.6, 1.3], [0.9, 0.8, 0.1, 0.2]]], "float32")
    expected = tf.image.crop_and_resize(maps, rois[0], [0] * 4, (14, 14))
    assert_close(frcnn.RoiPoolingConv(14, sampling="crop_and_resize")([maps, rois])[0], expected)
    inputs = [keras.Input((None, None, 64)), keras.Input((None, 4))]
    head = randomise(keras.Model(inputs, NN.classifier(*inputs, None, 4, sampling="crop_and_resize")))
    assert_close(rk.Predictor(head)([maps, rois]), head([maps, rois]))


@pytest.mark.parametrize(
    ("variant", "depth"), [("keras-frcnn", TINY), ("torchvision", TINY), ("keras-frcnn", TINY_BASIC)]
)
def test_the_head_equals_stage_5_on_whole_crops(variant, depth, tmp_path):
    nn = frcnn.Network(variant, depth)
    features, rois = keras.Input((None, None, 64)), keras.Input((None, 4))
    head = randomise(keras.Model([features, rois], nn.classifier(features, rois, 3, 4)))
    slow = keras.Model([features, rois], nn.classifier_layers(frcnn.RoiPoolingConv(14, 3)([features, rois]), None))
    rk.save_weights(head, tmp_path / "w.h5")
    rk.load_weights(slow, tmp_path / "w.h5")
    x = [pixels(5, 6, channels=features.shape[-1]) / 255, inputs()[1]]
    assert_close(head(x)[1], head.get_layer("dense_regress_4")(slow(x)[:, :, 0, 0]))


def test_td_blocks_equal_the_plain_ones():
    crops, crop = keras.Input((None, 6, 6, 8)), keras.Input((6, 6, 8))
    many = frcnn.identity_block_td(frcnn.conv_block_td(crops, 3, [2, 2, 4], 5, "a", None), 3, [2, 2, 4], 5, "b")
    one = frcnn.identity_block(frcnn.conv_block(crop, 3, [2, 2, 4], 5, "a"), 3, [2, 2, 4], 5, "b")
    x = pixels(6, 6, 6, 8)
    expected = randomise(keras.Model(crop, one))(x).numpy().reshape(2, 3, 3, 3, 4)
    assert_close(randomise(keras.Model(crops, many))(x.reshape(2, 3, 6, 6, 8)), expected)


def test_any_batch_and_any_number_of_rois():
    model = randomise(detector())
    image, rois = inputs(3, 5)
    whole = model.predict_on_batch([image, rois])[3]
    assert_close(model.predict_on_batch([image[2:], rois[2:, 1:]])[3], whole[2:, 1:])
    assert model.predict_on_batch([image, rois[:, :0]])[3].shape == (3, 0, 12)


def test_flags_and_starting_values():
    model = detector(trainable=False)
    assert [stage.trainable for stage in rk.stages(model).values()] == [True] * 4 + [False]
    _, regressions, classes, boxes = model(inputs())
    assert not np.any(regressions) and not np.any(boxes) and np.allclose(classes, 0.25)
    assert model.output_names[2:] == ["dense_class_4", "dense_regress_4"]


@pytest.mark.parametrize("variant", ["keras-frcnn", "torchvision", "pytorch-frcnn", "keras-resnet"])
def test_output_length_is_right_at_every_size(variant):
    nn, image = frcnn.Network(variant, TINY), keras.Input((None, None, 3))
    base = tf.function(keras.Model(image, nn.nn_base(image)), [tf.TensorSpec((1, None, None, 3))])
    for side in range(32, 48):
        assert nn.get_img_output_length(side + 16, side) == base(tf.zeros((1, side, side + 16, 3))).shape[2:0:-1]


def test_another_network_takes_the_scripts_pixels_and_loads_by_name(pretrained, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    nn, image = frcnn.Network("torchvision", 18), keras.Input((None, None, 3))
    base = keras.Model(image, nn.nn_base(image))
    base.load_weights(nn.get_weight_path(), by_name=True)
    assert_close(base(pixels() - MEANS), rk.split(pretrained)[0](pixels()))


def test_the_weight_path_passes_over_a_namesake(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, weights = f"resnet{TINY}_weights_tf_dim_ordering_tf_kernels.h5", weights_of(tiny("keras-frcnn"))
    Path("weights").mkdir()
    w.classic(name, w.renamed(weights, "apps"))
    assert Path(w.classic(f"weights/{name}", weights, version=None)) == Path(NN.get_weight_path())


@pytest.mark.parametrize(
    ("version", "fits"),
    [("2.2.5", "tf1"), ("2.1.6-tf", "tf1"), ("2.2.4-tf", None), ("2.3.0-tf", "tf2"), ("2.4.3", "tf2"), ("2.3.1", None)],
)
def test_a_known_mismatch_of_sampling_is_refused(version, fits, tmp_path):
    path = w.classic(tmp_path / "w.h5", weights_of(detector()), version=version)
    for sampling in ("tf1", "tf2"):
        if fits in (sampling, None):
            assert not rk.load_weights(detector(sampling=sampling), path).left
        else:
            with pytest.raises(rk.WeightsError, match=f"sampling='{fits}'"):
                rk.load_weights(detector(sampling=sampling), path)


def test_saves_and_reloads_with_its_heads(tmp_path):
    model = randomise(detector())
    model.save(tmp_path / "m.keras")
    model.save_weights(tmp_path / "m.weights.h5")
    rk.save_weights(model, tmp_path / "w.hdf5")
    assert_close(keras.saving.load_model(tmp_path / "m.keras")(inputs()), model(inputs()))
    for name in ("m.keras", "m.weights.h5", "w.hdf5"):
        rk.load_weights(blank := detector(), tmp_path / name)
        assert_close(blank(inputs()), model(inputs()))
    with pytest.raises(rk.WeightsError, match=r"dense_class_4 .* dense_class_3"):
        rk.load_weights(detector(classes=3), tmp_path / "w.hdf5")
    report = rk.load_weights(detector(classes=3), tmp_path / "w.hdf5", new_head=True)
    assert report.left == ["dense_class_3", "dense_regress_3"]


def test_alternating_training_on_changing_sizes(monkeypatch):
    image, rois = keras.Input((None, None, 3)), keras.Input((None, 4))
    base = NN.nn_base(image, trainable=True)
    rpn, head = keras.Model(image, NN.rpn(base, 1)[:2]), keras.Model([image, rois], NN.classifier(base, rois, 3, 3))
    with monkeypatch.context() as patch:
        patch.setattr(tf.config, "list_physical_devices", lambda *_: [tf.config.PhysicalDevice("/GPU:0", "GPU")])
        rpn.compile(keras.optimizers.Adam(1e-3), ["binary_crossentropy", "mae"])
        head.compile(keras.optimizers.Adam(1e-3), ["categorical_crossentropy", "mae"])
        (plain := tiny()).compile()
    assert (rpn.jit_compile, head.jit_compile, plain.jit_compile) == (False, False, True)

    traces, losses, layer = [], [], rpn.get_layer("conv1")
    monkeypatch.setattr(layer, "call", lambda x, call=layer.call: traces.append(x.shape) or call(x))
    for step in range(30):
        height, width = 64 + 3 * step, 160 - 2 * step
        x, boxes = inputs(1, 3, height, width)
        columns, rows = NN.get_img_output_length(width, height)
        for model in (rpn, head):
            model.reset_metrics()
        rpn_loss = rpn.train_on_batch(50 * x, [np.ones((1, rows, columns, 1)), np.ones((1, rows, columns, 4))])
        head_loss = head.train_on_batch([50 * x, boxes], [np.eye(3)[[[0, 0, 0]]], np.ones((1, 3, 8))])
        losses.append((rpn_loss[0], head_loss[0]))
        if step == 9:  # by now every axis has changed once, and the traced shapes are general
            traces.clear()
    assert not traces
    assert (np.array(losses[-1]) < 0.8 * np.array(losses[0])).all()


@pytest.mark.slow
def test_xla_is_used_only_on_request_and_trains_alike(monkeypatch):
    def two_steps(jit_compile):
        model, x = randomise(detector()), inputs()
        model.compile(keras.optimizers.SGD(1e-3), ["mse"] * 4, jit_compile=jit_compile)
        return model.jit_compile, [model.train_on_batch(x, [0 * y for y in model(x)])[0] for _ in range(2)]

    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [tf.config.PhysicalDevice("/GPU:0", "GPU")])
    (by_default, expected), (on_request, losses) = two_steps("auto"), two_steps(True)
    assert (by_default, on_request) == (False, True)
    assert_close(losses, expected)
