import json
import signal
import socket

import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.training import finetuning, heads
from resnet_keras.training.folders import read_class_folders
from resnet_keras.training.run import Run
from resnet_keras.training.strategy import Devices
from resnet_keras_cli import run
from tests.helpers import finish, start_python
from tests.training import jobs
from tests.training.jobs import assert_same_training

RESULTS = {"finetune": "classifier.keras", "detect": "detector.keras"}
BOTH = """
import sys
from tests.training import jobs
for name in ("finetune", "detect"):
    getattr(jobs, name)(sys.argv[1], f"{sys.argv[2]}/{name}", strategy=strategy)
"""
TWO_DEVICES = """
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_data(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def undisturbed(folder):
    return {name: getattr(jobs, name)(folder, folder / name) for name in RESULTS}


def test_finetuning_learns_the_classes_in_the_chosen_stages_only(undisturbed, folder, capsys):
    model, start = undisturbed["finetune"], rk.resnet(weights=folder / "start.h5")
    for name, moved in (("res4a_branch2a", False), ("res5a_branch2a", True)):
        assert np.array_equal(model.get_layer(name).kernel, start.get_layer(name).kernel) != moved
    weights = str(folder / "finetune" / "classifier.keras")
    assert run(["classify", str(folder / "classes"), "--weights", weights, "--json", "--top", "1"]) == 0
    labels = [json.loads(line)["predictions"][0]["label"] for line in capsys.readouterr().out.splitlines()]
    assert labels == ["blue"] * 10 + ["red"] * 10


def test_a_frozen_backbone_sees_each_image_once(folder, tmp_path, monkeypatch):
    seen, real = [], heads.each_embedding
    monkeypatch.setattr(heads, "each_embedding", lambda m, paths, p: seen.extend(paths) or real(m, paths, p))
    monkeypatch.setattr(finetuning, "rewrite", None)
    jobs.finetune(folder, tmp_path, trainable=False)
    assert len(seen) == len(set(seen)) == 20


def test_the_validation_split_takes_from_each_class(folder):
    data = read_class_folders(folder / "classes", 0.2, seed=0)
    assert [label for _, label in data.validation] == [0, 0, 1, 1]
    assert not set(data.train) & set(data.validation)
    with pytest.raises(ValueError, match="two or more classes"):
        read_class_folders(folder / "classes" / "red", 0.2, seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", RESULTS)
def test_a_killed_run_resumes_to_the_same_weights(name, undisturbed, folder, tmp_path, capsys):
    code = f"""
import os, signal, sys
from resnet_keras.training import driver, run
from tests.training import jobs
driver.CHECKPOINT_SECONDS, store = 0, run.Run.store
def store_then_die(self, phase, arrays):
    if phase != "head":
        store(self, phase, arrays)
    if phase in ("stages", "detector") and arrays[0] == 3:
        os.kill(os.getpid(), signal.SIGKILL)
run.Run.store = store_then_die
jobs.{name}(*sys.argv[1:])"""
    process = start_python(code, folder, tmp_path)
    process.communicate(timeout=300)
    assert process.returncode == -signal.SIGKILL
    getattr(jobs, name)(folder, tmp_path)
    assert "at step 3 of" in capsys.readouterr().err
    assert_same_training(tmp_path / RESULTS[name], undisturbed[name])
    assert not list(tmp_path.glob("*.npz"))


def test_another_run_is_never_overwritten(undisturbed, folder, tmp_path):
    result = folder / "finetune" / "classifier.keras"
    written = result.stat().st_mtime_ns
    with pytest.raises(FileExistsError, match="other epochs"):
        jobs.finetune(folder, result.parent, epochs=1)
    assert jobs.finetune(folder, result.parent).output.shape == (None, 2)
    assert result.stat().st_mtime_ns == written
    first, second = (Run(tmp_path, "result", {}, Devices()) for _ in range(2))
    with first, pytest.raises(FileExistsError, match="another process"):
        second.__enter__()


def test_nan_stops_training(folder, tmp_path):
    with pytest.raises(FloatingPointError, match="NaN at step"):
        jobs.detect(folder, tmp_path, learning_rate=1e12)
    assert not (tmp_path / "detector.keras").exists()


@pytest.mark.slow
def test_two_devices_match_one(undisturbed, folder, tmp_path):
    finish(start_python(TWO_DEVICES + BOTH, folder, tmp_path))
    for name, result in RESULTS.items():
        assert_same_training(tmp_path / name / result, undisturbed[name])


@pytest.mark.slow
def test_float16_skips_a_step_that_overflows_on_either_device():
    code = """
import keras, numpy as np
from resnet_keras.training.steps import Task, TensorFlowStep
from resnet_keras.training.strategy import Devices
for xla in (False, True):
    with strategy.scope():
        model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")])
        task = Task(model, lambda x, _: {"loss": keras.ops.mean(model(x))}, xla, "float16")
    step = TensorFlowStep(task, Devices(strategy))
    for x in ([1, 1e38], [1e38, 1], [1, 1]):
        step((tf.constant(x, tf.float32, (2, 1)), tf.zeros(2)), 0.25)
        copies = strategy.experimental_local_results(model.weights[0].value)
        print(*(f"{copy.numpy().item():.2f}" for copy in copies))"""
    assert finish(start_python(TWO_DEVICES + code)).splitlines() == ["1.00 1.00", "1.00 1.00", "0.75 0.75"] * 2


@pytest.mark.slow
def test_two_workers_match_one_device_and_only_the_chief_writes(undisturbed, folder, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    configs = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
    code = "strategy = None  # TF_CONFIG is enough" + BOTH
    workers = [
        start_python(code, folder, tmp_path / str(index), TF_CONFIG=config, no_proxy="127.0.0.1")
        for index, config in enumerate(configs)
    ]
    try:
        for worker in workers:
            finish(worker)
    finally:
        for worker in workers:
            worker.kill()
    assert not (tmp_path / "1").exists()
    for name, result in RESULTS.items():
        assert_same_training(tmp_path / "0" / name / result, undisturbed[name])
