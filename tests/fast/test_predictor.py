import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from resnet_keras import frcnn
from resnet_keras.fast import exporting
from resnet_keras.fast.folded import FrozenConv
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.predictor import GraphRunner
from resnet_keras.fast.roi_head import Winograd, winograd_matrices
from resnet_keras.utils import hardware
from tests.helpers import TINY, assert_close, finish, pixels, randomise, start_python, tiny
from tests.test_frcnn import detector, inputs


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
    [("keras-frcnn", "tf1", True), ("keras-frcnn", "align", False), ("torchvision", "tf2", False)],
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


def test_xla_is_for_the_first_few_shapes_that_repeat(monkeypatch):
    monkeypatch.setattr(GraphRunner, "MOST_COMPILED", 1)
    model = tiny()
    run = GraphRunner(FrozenModel(model), xla=True)
    for height in (32, 33, 34, 34, 34, 35, 35, 35, 34):
        assert_close(run(pixels(height)), model(pixels(height)))
    assert run.compiled_shapes == {((2, 34, 64, 3),)}


def test_other_threads_wait_for_the_run_that_compiles():
    model, events = tiny(), []
    predict = rk.Predictor(model)
    run, all_started = predict._run, threading.Barrier(6)

    def recorded_run(*arrays):
        events.append("start")
        outputs = run(*arrays)
        events.append("end")
        return outputs

    def call(_):
        all_started.wait()
        return predict(pixels())

    predict._run = recorded_run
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


def test_an_unseen_card_is_pointed_out(monkeypatch):
    monkeypatch.setattr(hardware, "gpus", list)
    monkeypatch.setattr(hardware, "_has_nvidia_card", lambda: True)
    assert "NVIDIA card is present" in hardware.describe()


def test_int8_on_other_sizes_than_it_was_calibrated_on():
    model = tiny()
    predict = rk.Predictor(model, "int8", pixels(64, 64, 16))
    for x in (pixels(64, 64, 5, seed=1), pixels(75, 50, 1)):
        assert_close(predict(x), model(x), 0.1)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="needs calibration"):
        rk.Predictor(tiny(), "int8")
    with pytest.raises(ValueError, match=r"batch of shape \(None, None, None, 3\), not \(41, 64, 3\)"):
        rk.Predictor(tiny())(pixels()[0])


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx", "folder"])
def test_exports_run_on_their_own_at_another_size(name, tmp_path):
    model, x, path = tiny("keras-frcnn"), pixels(), str(tmp_path / name)
    rk.export(model, path)
    if name == "m.tflite":
        from ai_edge_litert.interpreter import Interpreter

        outputs = Interpreter(path).get_signature_runner()(image=x)
    elif name == "m.onnx":
        import onnxruntime

        outputs = onnxruntime.InferenceSession(path).run(None, {"image": x})
    else:
        outputs = tf.saved_model.load(path).serve(x)
    assert_close(outputs, model(x))


@pytest.mark.parametrize("name", ["m.tflite", "m.onnx"])
def test_the_frcnn_parts_export(name, tmp_path):
    rk.export(randomise(detector()), tmp_path / name)
    assert (tmp_path / name).stat().st_size > 100_000


def test_an_export_that_differs_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "FrozenModel", lambda model: FrozenModel(tiny(seed=1)))
    with pytest.raises(ValueError, match="was not kept"):
        rk.export(tiny(), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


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
    finish(start_python(code, tmp_path, KERAS_BACKEND="jax", JAX_DEFAULT_MATMUL_PRECISION="float32"))
    assert_close(list(np.load(tmp_path / "out.npz").values()), [model(pixels()), whole(inputs())[3]] * 3)
