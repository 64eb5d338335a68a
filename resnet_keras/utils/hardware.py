"""What this machine computes on."""

import os
import platform
import shutil
import warnings
from functools import cache
from pathlib import Path
from typing import NamedTuple

import keras

# TensorFlow's CPU kernels for these types come from oneDNN, and are quick only with one of these x86 extensions.
_CPU_FLAGS = {"bfloat16": {"avx512_bf16", "amx_bf16"}, "float16": {"avx512_fp16", "amx_fp16"}}
# Unless it is told to, TensorFlow on Linux uses oneDNN only with one of these.
_FLAGS_FOR_ONEDNN = {"avx_vnni", "avx512_vnni", "avx512_bf16", "amx_tile", "amx_int8", "amx_bf16"}
_GPU_CAPABILITY = {"bfloat16": (8, 0), "float16": (7, 0)}


class Gpu(NamedTuple):
    name: str
    capability: tuple[int, ...] | None  # Only NVIDIA's cards have a compute capability.


def on_jax() -> bool:
    return keras.backend.backend() == "jax"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _cpu_info() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _cpu_flags() -> set[str]:
    return set(_cpu_info().get("flags", "").split())


def _uses_onednn() -> bool:
    if on_jax():
        return False
    if setting := os.environ.get("TF_ENABLE_ONEDNN_OPTS"):
        return setting.lower() not in ("0", "false")
    return platform.system() == "Windows" or bool(_FLAGS_FOR_ONEDNN & _cpu_flags())


def onednn_has_gaps() -> bool:
    """Whether oneDNN is in use without AVX-512, where two cases get its reference code, which is far too slow.

    One is a conv on a batch of one, unless its kernel is a constant. The other is the gradient of a kernel that has
    more rows than its input.
    """
    return _uses_onednn() and "avx512_vnni" not in _cpu_flags() and not gpus()


def gpus() -> list[Gpu]:
    """The GPUs that Keras's backend can use."""
    if on_jax():
        import jax

        return [
            Gpu(device.device_kind, _parse_capability(getattr(device, "compute_capability", "")))
            for device in jax.devices()
            if device.platform != "cpu"
        ]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [Gpu(gpu.get("device_name", "unnamed"), gpu.get("compute_capability")) for gpu in details]


def _parse_capability(text: str) -> tuple[int, ...] | None:
    """JAX gives "9.0" for an NVIDIA card, and a name such as "gfx90a" for AMD's."""
    return tuple(map(int, text.split("."))) if text[:1].isdigit() else None


def uses_xla(jit_compile: bool | str = "auto") -> bool:
    """Whether to compile with XLA. JAX knows no other way. TensorFlow is quicker without it on a CPU."""
    if jit_compile not in (True, False, "auto"):
        raise ValueError(f'jit_compile must be True, False or "auto", not {jit_compile!r}')
    if on_jax():
        return True
    if jit_compile != "auto":
        return bool(jit_compile)
    return any(gpu.capability for gpu in gpus())  # Other makers' GPUs may lack XLA, as Apple's do.


def has_hardware_for(precision: str) -> bool:
    """Whether a precision is known to be at least as quick here as float32."""
    if precision not in _CPU_FLAGS:
        return True
    if found := gpus():
        return all((gpu.capability or ()) >= _GPU_CAPABILITY[precision] for gpu in found)
    return _uses_onednn() and bool(_CPU_FLAGS[precision] & _cpu_flags())


def warn_if_slow(precision: str) -> None:
    if not has_hardware_for(precision):
        warnings.warn(
            f"this machine has no known support for {precision}: it works, but may be slower than float32", stacklevel=3
        )


def describe() -> str:
    """One line on the device in use, which also tells of an NVIDIA card that goes unused."""
    if found := gpus():
        return "GPU: " + ", ".join(gpu.name for gpu in found)
    line = f"CPU: {_cpu_info().get('model name') or platform.machine()}, {cores()} cores"
    if not _has_nvidia_card():
        return line
    if platform.system() == "Windows":
        return f"{line}. An NVIDIA card is present, but on Windows it can be used only from inside WSL2"
    library, package = ("JAX", "jax[cuda12]") if on_jax() else ("TensorFlow", "the gpu extra")
    return (
        f"{line}. An NVIDIA card is present, but {library} cannot see it: "
        f"install {package}, and check CUDA_VISIBLE_DEVICES"
    )


def _has_nvidia_card() -> bool:
    # Windows has no device file. WSL2 has one for any maker's card, and gets nvidia-smi from NVIDIA's driver.
    on_windows = platform.system() == "Windows" or Path("/dev/dxg").exists()
    return bool(shutil.which("nvidia-smi")) if on_windows else Path("/dev/nvidia0").exists()
