import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from resnet_keras import frcnn
from resnet_keras.fast import programs
from resnet_keras.fast.folded import FrozenConv
from resnet_keras.fast.roi_head import Winograd, winograd_matrices
from resnet_keras.fast.shapes import CompiledShapes
from resnet_keras.utils import hardware
from tests.frcnn_models import detector, inputs
from tests.helpers import TINY, assert_close, finish, pixels, randomise, start_jax, tiny


def test_any_batch_and_size_with_weights_as_they_were():
    model = tiny("keras-frcnn")
    predict = rk.Predictor(model)
    batches = [pixels(), pixels(33, 97, 1), pixels(500, 500, 7)]
    expected = [model(x) for x in batches]
    randomise(model, seed=1)
    for x, y in zip(batches, expected, strict=True):
        assert_close(predict(x.astype("uint8")), y)


def test_outputs_are_nested_as_the_models():
    outputs = rk.Predictor(tiny(outputs=("C3", "C4")))(pixels())
    assert {name: type(output) for name, output in outputs.items()} == {"C3": np.ndarray, "C4": np.ndarray}


@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(0, 999))
def test_winograd_matrices_correlate(tiles, seed):
    random, (a, g, b) = np.random.default_rng(seed), winograd_matrices(tuple(tiles))
    row, taps = random.normal(size=sum(tiles)), random.normal(size=3)
    assert_close(a @ ((g @ taps) * (b @ row)), np.correlate(np.pad(row, 1), taps), 1e-10)


@pytest.mark.parametrize(
    ("variant", "sampling", "rewritten"),
    [("keras-frcnn", "tf1", True), ("keras-frcnn", "align", True), ("torchvision", "tf2", False)],
)
def test_the_roi_head_with_many_few_and_no_rois(variant, sampling, rewritten):
    model = randomise(detector(frcnn.Network(variant, TINY, sampling)))
    predict = rk.Predictor(model)
    assert any(isinstance(layer, Winograd) for layer in predict._frozen.model.layers) == (
        rewritten and not hardware.gpus()
    )
    for x in (inputs(2, 20), inputs(1, 1, 150, 170)):
        assert_close(predict(x), model(x))
    assert predict(inputs(2, 0))[2].shape == (2, 0, 4)


@pytest.fixture
def sent(monkeypatch):
    """For each run of a program: whether XLA compiled it, and the shape and dtype of the array that it was sent."""
    runs, build = [], programs._for_tensorflow

    def recording(function, inputs, xla):
        run = build(function, inputs, xla)
        return lambda array: runs.append((xla, array.shape, array.dtype.name)) or run(array)

    monkeypatch.setattr(programs, "_for_tensorflow", recording)
    return runs


def test_on_a_gpu_uint8_is_sent_in_few_shapes_and_rare_sizes_are_not_compiled(sent, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu("pretended", (9, 0))])
    model = tiny()
    predict = rk.Predictor(model)
    for height, batch in ((32, 3), (32, 2), (32, 131), (32, 9), (33, 4), (34, 4), (34, 4), (34, 4), (35, 1)):
        x = pixels(height, 32, batch)
        assert_close(predict(x.astype("uint8")), model(x))
    assert {dtype for *_, dtype in sent} == {"uint8"}
    assert {shape[:2] for xla, shape, _ in sent if xla} == {(4, 32), (64, 32), (4, 34)}


def test_on_a_gpu_a_model_that_xla_cannot_compile_still_runs(monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu("pretended", (9, 0))])
    model = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Resizing(40, 40, "bicubic"), tiny()])
    assert_close(rk.Predictor(model)(pixels()), model(pixels()))
    with pytest.raises(tf.errors.InvalidArgumentError, match="unsupported operations"):
        rk.Predictor(model, jit_compile=True)(pixels())


@given(st.lists(st.tuples(st.integers(1, 64), st.integers(0, 5)), min_size=50, max_size=300))
def test_compiled_shapes_are_bounded_and_hold_their_batches(calls):
    shapes = CompiledShapes()
    chosen = [(shapes.rows_for(count, kind), count, kind) for count, kind in calls]
    assert all(rows >= count for rows, count, _ in chosen if rows)
    assert 1 <= len({(rows, kind) for rows, _, kind in chosen if rows}) <= CompiledShapes.MOST


def test_xla_on_request_with_several_rows_for_each_sample():
    model, x = randomise(detector()), inputs(batch=3)
    assert_close(rk.Predictor(model, jit_compile=True)(x), model(x))


def test_other_threads_wait_for_the_run_that_compiles():
    model, events = tiny(), []
    predict = rk.Predictor(model)
    run, all_started = predict._for_any_shape._run, threading.Barrier(6)

    def recorded_run(*arrays):
        events.append("start")
        outputs = run(*arrays)
        events.append("end")
        return outputs

    def call(_):
        all_started.wait()
        return predict(pixels())

    predict._for_any_shape._run = recorded_run
    with ThreadPoolExecutor(6) as pool:
        assert_close(list(pool.map(call, range(6))), [model(pixels())] * 6)
    assert events[:2] == ["start", "end"]


def test_a_dropped_predictor_frees_its_weights():
    def frozen_convs():
        gc.collect()
        return sum(type(thing) is FrozenConv for thing in gc.get_objects())

    model, before = tiny(), frozen_convs()
    rk.Predictor(model)(pixels())
    assert frozen_convs() <= before


def test_a_precision_without_hardware_works_and_warns(monkeypatch):
    monkeypatch.setattr(hardware, "_cpu_info", dict)
    monkeypatch.setattr(hardware, "gpus", list)
    with pytest.warns(UserWarning, match="slower"):
        assert_close(rk.Predictor(tiny(), "bfloat16")(pixels()), tiny()(pixels()), 0.05)


def test_int8_on_other_sizes_than_it_was_calibrated_on():
    model = tiny()
    predict = rk.Predictor(model, "int8", pixels(64, 64, 16))
    for x in (pixels(64, 64, 5, seed=1), pixels(75, 50, 1)):
        assert_close(predict(x), model(x), 0.1)


def test_mistakes_are_named(monkeypatch):
    with pytest.raises(ValueError, match="needs calibration"):
        rk.Predictor(tiny(), "int8")
    with pytest.raises(ValueError, match=r"batch of shape \(None, None, None, 3\), not \(41, 64, 3\)"):
        rk.Predictor(tiny())(pixels()[0])
    monkeypatch.setattr(hardware, "on_jax", lambda: True)
    with pytest.raises(ValueError, match="int8 needs Keras's TensorFlow backend"):
        rk.Predictor(tiny(), "int8", pixels())


@pytest.mark.slow
def test_the_jax_backend_gives_the_same_numbers(tmp_path):
    model, whole = tiny("keras-frcnn"), randomise(detector())
    rk.save_weights(model, tmp_path / "backbone.h5")
    rk.save_weights(whole, tmp_path / "frcnn.h5")
    code = """
import sys
sys.modules["tensorflow"] = None
import keras, numpy as np, resnet_keras as rk
from resnet_keras import frcnn
from tests.helpers import TINY, pixels
model = rk.resnet(weights=f"{sys.argv[1]}/backbone.h5", classifier_activation=None)
nn, image, rois = frcnn.Network(depth=TINY), keras.Input((None, None, 3)), keras.Input((None, 4))
whole = keras.Model([image, rois], nn.classifier(nn.nn_base(image), rois, 3, 4)[1])
rk.load_weights(whole, f"{sys.argv[1]}/frcnn.h5")
x = list(np.load(f"{sys.argv[1]}/in.npz").values())
forms = (lambda m: m, rk.optimize, rk.Predictor)
np.savez(f"{sys.argv[1]}/out.npz", *(y for form in forms for y in (form(model)(pixels()), form(whole)(x))))"""
    np.savez(tmp_path / "in.npz", *inputs())
    finish(start_jax(code, tmp_path, JAX_DEFAULT_MATMUL_PRECISION="float32"))
    assert_close(list(np.load(tmp_path / "out.npz").values()), [model(pixels()), whole(inputs())[3]] * 3)
