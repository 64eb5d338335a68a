"""`pytest -m gpu`: TensorFlow on a GPU, against its own CPU."""

import numpy as np
import pytest
import tensorflow as tf

import resnet_keras as rk
from tests.helpers import assert_close, pixels, randomise, tiny
from tests.test_frcnn import detector, inputs

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="TensorFlow sees no GPU"),
]


@pytest.fixture(params=[(False, 1e-4), (True, 1e-2)], ids=["TF32 off", "TF32 on"])
def tolerance(request):
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(request.param[0])
    yield request.param[1]
    tf.config.experimental.enable_tensor_float_32_execution(before)


def on_cpu(build, x):
    with tf.device("CPU"):
        return build()(x)


def test_weights_and_work_are_on_the_gpu():
    model = tiny()
    assert all("GPU" in weight.value.device for weight in model.weights)
    assert "GPU" in model(pixels()).device
    assert "GPU" in rk.Predictor(model)._run(pixels())[0].device


@pytest.mark.parametrize("form", [lambda model: model, rk.optimize, rk.Predictor])
def test_parity_with_the_cpu(form, tolerance):
    for build, x in ((tiny, pixels()), (lambda: randomise(detector()), inputs())):
        run, expected = form(build()), on_cpu(build, x)
        for _ in range(4):  # by then a Predictor has switched to XLA
            assert_close(run(x), expected, tolerance)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_mixed_precision(precision):
    assert_close(rk.Predictor(tiny(), precision)(pixels()), on_cpu(tiny, pixels()), 0.05)
    fast = rk.optimize(tiny(), precision)
    fast.compile("adam", "mse")
    losses = fast.fit(pixels(), np.ones((2, 5)), epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0]


def test_only_shapes_that_repeat_are_compiled():
    predict = rk.Predictor(tiny())
    for height in (*range(32, 50), 64, 64, 64, 64):
        predict(pixels(height))
    assert len(predict._run.compiled_shapes) == 1
    (model := detector()).compile("adam", "mse")
    assert not model.jit_compile
