"""Choosing where training runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import tensorflow as tf

from resnet_keras.fast.rewrite import POLICIES
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import one_of


@cache
def default_strategy() -> tf.distribute.Strategy:
    """Several machines if TF_CONFIG names them, else all local GPUs. Call it before any other TensorFlow work."""
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy() if len(hardware.gpus()) > 1 else tf.distribute.get_strategy()


@contextmanager
def safe_reduce(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Work around two calls of `strategy.reduce` in Keras's `fit` that fail on several devices.

    Keras averages the whole first batch only to learn its shapes, and each scalar metric along an axis that it has not.
    The strategy may be the caller's own, so its method is replaced for the time of the block. One device needs nothing.
    """
    if strategy.num_replicas_in_sync == 1 and strategy.cluster_resolver is None:
        yield
        return

    def reduce(operation: Any, value: Any, axis: int | None = None) -> Any:
        local = strategy.experimental_local_results(value)[0]
        if tf.nest.is_nested(value):
            return local
        return type(strategy).reduce(strategy, operation, value, axis if local.shape.rank else None)

    strategy.reduce = reduce
    try:
        yield
    finally:
        del strategy.reduce


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return strategy.cluster_resolver is None or strategy.extended.should_checkpoint


def training_precision(precision: str | None) -> str:
    """bfloat16 where the hardware has it, unless the caller has chosen."""
    if precision is None:
        return "bfloat16" if hardware.has_hardware_for("bfloat16") else "float32"
    hardware.warn_if_slow(one_of("precision", precision, POLICIES))
    return precision
