"""What this machine computes on."""

import os
import platform
import shutil
import warnings
from functools import cache
from pathlib import Path

import keras

_CPU_FLAGS = {"bfloat16": {"avx512_bf16", "amx_bf16", "bf16"}, "float16": {"avx512_fp16", "amx_fp16", "asimdhp"}}
_GPU_CAPABILITY = {"bfloat16": (8, 0), "float16": (7, 0)}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _cpu_info() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def gpus() -> list[dict]:
    """The name and compute capability of each GPU that the backend can use."""
    if keras.backend.backend() == "jax":
        import jax

        return [{"device_name": device.device_kind} for device in jax.devices() if device.platform == "gpu"]
    import tensorflow as tf

    return [tf.config.experimental.get_device_details(device) for device in tf.config.get_visible_devices("GPU")]


def has_hardware_for(precision: str) -> bool:
    if precision not in _CPU_FLAGS:
        return True
    if found := gpus():
        return all(gpu.get("compute_capability", (99,)) >= _GPU_CAPABILITY[precision] for gpu in found)
    flags = _cpu_info().get("flags") or _cpu_info().get("Features", "")
    return bool(_CPU_FLAGS[precision] & set(flags.split()))


def warn_if_slow(precision: str) -> None:
    if not has_hardware_for(precision):
        warnings.warn(
            f"this machine has no hardware for {precision}: it works, but is slower than float32", stacklevel=3
        )


def describe() -> str:
    """One line on the device in use, which also tells of an NVIDIA card that goes unused."""
    if found := gpus():
        return "GPU: " + ", ".join(gpu.get("device_name", "unnamed") for gpu in found)
    line = f"CPU: {_cpu_info().get('model name') or platform.machine()}, {cores()} cores"
    if _has_nvidia_card():
        line += ". An NVIDIA card is present, but TensorFlow cannot see it: "
        line += "install the gpu extra, and check CUDA_VISIBLE_DEVICES"
    return line


def _has_nvidia_card() -> bool:
    return Path("/dev/nvidia0").exists() or (platform.system() == "Windows" and bool(shutil.which("nvidia-smi")))
