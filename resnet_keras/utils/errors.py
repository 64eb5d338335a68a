"""The errors that a caller may want to catch, and the checks that many modules share."""

import importlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np


class WeightsError(ValueError):
    """A weight file was refused. The model, if there is one, is as it was."""


class WeightsNotFoundError(WeightsError, FileNotFoundError):
    """There is no such weight file or preset."""


class ImageError(ValueError):
    """An image cannot be read, or is not RGB pixels in 0..255.

    From a call on many images, `results` holds an entry for each: its result, or None where it failed.
    """

    results: Sequence[Any] = ()


class AnnotationError(ValueError):
    """Annotations cannot be read, or do not fit their images."""


class NoSuchSplitError(AnnotationError):
    """The data has no split of that name."""


def one_of[T](argument: str, value: T, choices: Collection[T]) -> T:
    """Return `value`, or raise a ValueError that lists the choices."""
    if value not in list(choices):
        raise ValueError(f"{argument} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def refuse_overflow(outputs: np.ndarray, precision: str) -> None:
    """Raise a FloatingPointError for a network's outputs that are not all numbers."""
    if not np.isfinite(outputs).all():
        remedy = (
            "use float32 or bfloat16" if precision == "float16" else "its weights are damaged, or training diverged"
        )
        raise FloatingPointError(f"the network overflowed in {precision}, and gave NaN or infinity: {remedy}")


@contextmanager
def out_of_memory(advice: str) -> Iterator[None]:
    """Turn the ways in which NumPy, TensorFlow and JAX run out of memory into a MemoryError that gives `advice`."""
    try:
        yield
    except Exception as error:
        # TensorFlow has a class for it, while XLA puts a code in front of the message.
        is_exhausted = type(error).__name__ == "ResourceExhaustedError" or "RESOURCE_EXHAUSTED" in str(error)
        if is_exhausted or isinstance(error, MemoryError):
            raise MemoryError(f"out of memory: {advice}") from error
        raise


def optional_import(module: str, extra: str) -> ModuleType:
    """Import a module that one of the package's extras brings."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module}: install resnet_keras's {extra} extra (pip install '.[{extra}]' in a clone)"
        ) from error
