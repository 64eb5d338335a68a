"""Choosing where training runs."""

import os
from functools import cache

import tensorflow as tf

from resnet_keras import devices
from resnet_keras.errors import one_of
from resnet_keras.fast.rewrite import POLICIES


@cache
def default_strategy() -> tf.distribute.Strategy:
    """Several machines if TF_CONFIG names them, else all local GPUs. Call it before any other TensorFlow work."""
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    return tf.distribute.MirroredStrategy() if len(devices.gpus()) > 1 else tf.distribute.get_strategy()


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    return strategy.cluster_resolver is None or strategy.extended.should_checkpoint


def training_precision(precision: str | None) -> str:
    """bfloat16 where the hardware has it, unless the caller has chosen."""
    if precision is None:
        return "bfloat16" if devices.has_hardware_for("bfloat16") else "float32"
    return one_of("precision", precision, POLICIES)
