"""The choices that depend on the machine, on machines that are pretended."""

import os
import platform
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import resnet_keras_cli
from resnet_keras.fast.programs import Input, Program, without_tf32
from resnet_keras.training.strategy import training_precision
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import out_of_memory
from resnet_keras.utils.hardware import Gpu
from tests.helpers import finish, start_python
from tests.training import jobs

has_tf32 = tf.config.experimental.tensor_float_32_execution_enabled


@pytest.mark.parametrize(
    ("gpus", "cpu", "onednn", "precision", "xla"),
    [
        ([Gpu("A100", (8, 0))], {}, "1", "bfloat16", True),
        ([Gpu("A100", (8, 0)), Gpu("T4", (7, 5))], {"flags": "avx512_bf16"}, "1", "float32", True),
        ([Gpu("METAL", None)], {}, "1", "float32", False),
        ([], {"flags": "avx2 avx512_bf16"}, "1", "bfloat16", False),
        ([], {"flags": "avx2 avx512_bf16"}, "0", "float32", False),
        ([], {"Features": "asimd bf16"}, "1", "float32", False),
    ],
)
def test_the_default_precision_and_compiler(gpus, cpu, onednn, precision, xla, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", lambda: gpus)
    monkeypatch.setattr(hardware, "_cpu_info", lambda: cpu)
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
    assert (training_precision(None), hardware.uses_xla()) == (precision, xla)


@pytest.mark.parametrize(
    ("system", "device_file", "advice"),
    [("Linux", "nvidia0", "the gpu extra"), ("Linux", "dxg", "the gpu extra"), ("Windows", None, "inside WSL2")],
)
def test_an_unseen_card_gets_advice_that_can_work(system, device_file, advice, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", list)
    monkeypatch.setattr(hardware, "_cpu_info", dict)
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(hardware.shutil, "which", lambda name: name)
    with monkeypatch.context() as patch:
        patch.setattr(hardware.Path, "exists", lambda path: path.name == device_file)
        line = hardware.describe()
    assert advice in line


@pytest.mark.parametrize(
    ("system", "flags", "setting", "has_gaps"),
    [
        ("Linux", "avx2", None, False),
        ("Linux", "avx2", "1", True),
        ("Linux", "avx2 avx_vnni", None, True),
        ("Linux", "avx2 avx_vnni", "0", False),
        ("Linux", "avx2 avx512_vnni", None, False),
        ("Windows", "", None, True),
    ],
)
def test_where_onednn_has_gaps(system, flags, setting, has_gaps, monkeypatch):
    monkeypatch.setattr(hardware, "gpus", list)
    monkeypatch.setattr(hardware, "_cpu_info", lambda: {"flags": flags})
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(os, "environ", {"TF_ENABLE_ONEDNN_OPTS": setting} if setting else {})
    assert hardware.onednn_has_gaps() == has_gaps


@pytest.mark.parametrize(
    ("command", "machine", "setting", "expected"),
    [
        ("train", "x86_64", {}, "1"),
        ("train", "x86_64", {"TF_ENABLE_ONEDNN_OPTS": "0"}, "0"),
        ("train", "aarch64", {}, None),
        ("export", "x86_64", {}, None),
    ],
)
def test_which_commands_turn_onednn_on(command, machine, setting, expected, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(os, "environ", {"RESNET_KERAS_DEBUG": "1"} | setting)
    monkeypatch.setattr(sys, "argv", ["resnet-keras", command])
    monkeypatch.setattr(resnet_keras_cli, "run", lambda _: os.environ.get("TF_ENABLE_ONEDNN_OPTS"))
    assert resnet_keras_cli.main() == expected


@pytest.mark.parametrize("exact", [False, True])
def test_tf32_is_off_only_while_an_exact_program_runs(exact):
    seen = []
    Program(lambda x: seen.append(has_tf32()) or [x], [Input((None,), "float32")], True, exact=exact)(np.zeros(1))
    assert (seen[0], has_tf32()) == (not exact, True)


def test_tf32_stays_off_until_the_last_of_overlapping_users_is_done():
    first, second = without_tf32(), without_tf32()
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert not has_tf32()
    assert has_tf32()


def test_running_out_of_memory_in_training_names_the_options(tmp_path, monkeypatch):
    def too_large(labels, scores):
        return tf.reduce_mean(tf.random.uniform([2**28 + labels[0], 2**28]))

    monkeypatch.setattr(keras.metrics, "sparse_categorical_accuracy", too_large)
    with pytest.raises(MemoryError, match="lower --batch-size or --size"):
        jobs.finetune(jobs.write_data(tmp_path), tmp_path / "run")


def test_other_errors_are_not_taken_for_a_lack_of_memory():
    with pytest.raises(MemoryError, match="out of memory: advice"), out_of_memory("advice"):
        raise RuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8 bytes.")
    with pytest.raises(KeyError), out_of_memory("advice"):
        raise KeyError("memory")


def test_importing_changes_no_setting_of_the_host_program():
    code = """
import os, keras, tensorflow as tf
def settings():
    tf32, jit = tf.config.experimental.tensor_float_32_execution_enabled(), tf.config.optimizer.get_jit()
    options = tf.config.optimizer.get_experimental_options()
    return dict(os.environ), tf32, jit, options, tf.get_logger().level, keras.config.dtype_policy().name
before = settings()
import resnet_keras.detection, resnet_keras.exporting, resnet_keras_cli
print(settings() == before)
tf.config.threading.set_intra_op_parallelism_threads(1)  # This fails once TensorFlow's runtime has started."""
    assert finish(start_python(code)) == "True\n"
