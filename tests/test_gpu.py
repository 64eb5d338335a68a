"""`pytest -m gpu`: a GPU against the same machine's CPU, on TensorFlow or with KERAS_BACKEND=jax."""

import keras
import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.fast.programs import without_tf32
from resnet_keras.utils import hardware
from tests.detection.comparing import assert_same_objects
from tests.frcnn_models import detector, inputs
from tests.helpers import assert_close, finish, pixels, randomise, start_python, tiny
from tests.training import jobs

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not hardware.gpus(), reason="Keras's backend sees no GPU")]

ON_THE_CPU = """
import sys
import numpy as np
from tests.frcnn_models import detector, inputs
from tests.helpers import pixels, randomise, tiny
from tests.training import jobs
folder = sys.argv[1]
jobs.finetune(folder, f"{folder}/finetune")
found = jobs.detect_from_one_start(folder, f"{folder}/detect").detect(f"{folder}/boxes/JPEGImages", min_score=0)
objects = {name: np.array([getattr(one, name) for one in found]) for name in ("boxes", "scores", "labels")}
np.savez(f"{folder}/cpu.npz", classifier=tiny()(pixels()), frcnn=randomise(detector())(inputs())[3], **objects)"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The data, with the runs and the outputs of a process that sees no GPU."""
    folder = jobs.write_data(tmp_path_factory.mktemp("data"), jobs.MIXED_SIZES[:2] * 2)
    finish(start_python(ON_THE_CPU, folder, CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu"))
    return folder


@pytest.fixture(scope="module")
def on_cpu(folder):
    return dict(np.load(folder / "cpu.npz"))


def test_weights_and_work_are_on_the_gpu():
    model = tiny()
    for tensor in (*(weight.value for weight in model.weights), model(pixels())):
        assert "cpu" not in str(tensor.devices() if hardware.on_jax() else tensor.device).lower()


def test_a_predictor_keeps_all_digits_whatever_the_tf32_setting(on_cpu):
    assert_close(rk.Predictor(tiny())(pixels().astype("uint8")), on_cpu["classifier"])
    assert_close(rk.Predictor(randomise(detector()))(inputs())[3], on_cpu["frcnn"])


@pytest.mark.parametrize("form", [lambda model: model, rk.optimize])
def test_keras_models_are_as_exact_as_the_tf32_setting_allows(form, on_cpu):
    assert_close(form(tiny())(pixels()), on_cpu["classifier"], 1e-2)
    with without_tf32():
        assert_close(form(tiny())(pixels()), on_cpu["classifier"])


def test_a_large_batch_in_parts_and_rare_sizes():
    model = tiny()
    predict = rk.Predictor(model)
    for x in (pixels(batch=333), pixels(50, 70, 3), pixels(batch=1)):
        with without_tf32():
            expected = model(x)
        assert_close(predict(x), expected)


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_mixed_precision(precision, on_cpu, folder, tmp_path):
    assert_close(rk.Predictor(tiny(), precision)(pixels()), on_cpu["classifier"], 0.05)
    model = jobs.detect(folder, tmp_path, precision=precision, epochs=80, learning_rate=1e-3)
    image = rk.detection.read_annotations(folder / "boxes")[0]
    assert set(model.detect(image.path, precision=precision)[0].labels) == set(image.labels)


@pytest.mark.parametrize(
    ("job", "result"),
    [(jobs.finetune, "finetune/classifier.keras"), (jobs.detect_from_one_start, "detect/detector.keras")],
)
def test_training_gives_the_cpus_weights(job, result, folder, tmp_path):
    with without_tf32():
        jobs.assert_same_training(folder / result, job(folder, tmp_path))


def test_detection_gives_the_cpus_boxes(on_cpu, folder):
    found = rk.detection.load(folder / "detect").detect(folder / "boxes" / "JPEGImages", min_score=0)
    for *expected, ours in zip(on_cpu["boxes"], on_cpu["scores"], on_cpu["labels"], found, strict=True):
        assert_same_objects(*expected, ours)


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite", "folder"])
@pytest.mark.parametrize("result", ["finetune/classifier.keras", "detect/detector.keras"])
def test_exports_pass_their_check_or_ask_for_tensorflow(result, name, folder, tmp_path):
    model = keras.saving.load_model(folder / result)
    if hardware.on_jax():
        with pytest.raises(ValueError, match="needs Keras's TensorFlow backend"):
            rk.export(model, tmp_path / name)
    else:
        rk.export(model, tmp_path / name)
        assert (tmp_path / name).exists()
