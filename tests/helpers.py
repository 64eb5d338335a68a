"""Tiny networks and comparisons. Importing this registers the tiny depths, in a subprocess too."""

import lzma
import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras.network.variants import DEPTHS, VARIANTS, Depth

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
REAL = ROOT / "tests" / "real"
needs_shared = pytest.mark.skipif(not SHARED.parent.is_dir(), reason="the reference data in ../shared is absent")

V1_VARIANTS = [name for name, traits in VARIANTS.items() if not traits.preactivation]
TINY, TINY_BASIC, TINY_DEEPER = 20, 12, 23
DEPTHS[TINY] = Depth((2, 1, 2, 1), bottleneck=True, width=4)
DEPTHS[TINY_DEEPER] = Depth((2, 1, 3, 1), bottleneck=True, width=4)
# oneDNN corrupts memory in the gradient of a strided 1x1 conv on fewer than 16 channels.
DEPTHS[TINY_BASIC] = Depth((2, 1, 1, 1), bottleneck=False, width=16)


def randomise(model, seed=0):
    """Default statistics and zero biases would hide mistakes."""
    random = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name in ("gamma", "moving_variance"):
            value = random.uniform(0.4, 1.0, weight.shape)
        elif weight.name == "kernel":
            value = random.standard_normal(weight.shape, np.float32) / np.sqrt(np.prod(weight.shape[:-1]))
        else:
            value = random.normal(0, 0.2, weight.shape)
        weight.assign(value.astype("float32"))
    return model


def tiny(variant="torchvision", seed=0, depth=TINY, **arguments):
    if not {"include_top", "outputs", "pooling"} & arguments.keys():
        arguments = {"classes": 5, "classifier_activation": None} | arguments
    return randomise(rk.resnet(depth, None, variant, **arguments), seed)


def by_hand(variant="keras-frcnn", head=None):
    """The tiny network, composed from blocks, with `head` on its feature map."""
    x = image = keras.Input((None, None, 3))
    x = rk.stem(x, variant=variant, filters=4)
    for stage, blocks in zip((2, 3, 4, 5), ("ab", "a", "ab", "a"), strict=True):
        filters = [2**stage, 2**stage, 4 * 2**stage]
        x = rk.conv_block(x, 3, filters, stage, "a", strides=(1, 1) if stage == 2 else (2, 2), variant=variant)
        for block in blocks[1:]:
            x = rk.identity_block(x, 3, filters, stage, block, variant=variant)
    for layer in head or ():
        x = layer(x)
    return keras.Model(image, x)


def resnet50_by_hand(x, variant):
    x = rk.stem(x, variant=variant)
    for stage, blocks in zip((2, 3, 4, 5), ("bc", "bcd", "bcdef", "bc"), strict=True):
        filters = [16 * 2**stage, 16 * 2**stage, 64 * 2**stage]
        x = rk.conv_block(x, 3, filters, stage, "a", strides=(1, 1) if stage == 2 else (2, 2), variant=variant)
        for block in blocks:
            x = rk.identity_block(x, 3, filters, stage, block, variant=variant)
    return keras.layers.Dense(1000, "softmax", name="fc1000")(keras.layers.GlobalAveragePooling2D()(x))


def pixels(height=41, width=64, batch=2, channels=3, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (batch, height, width, channels)).astype("float32")


def assert_close(actual, expected, tolerance=1e-4):
    """The largest difference, over the largest value, in each array of a nest."""
    for ours, theirs in zip(keras.tree.flatten(actual), keras.tree.flatten(expected), strict=True):
        ours, theirs = np.asarray(ours, np.float64), np.asarray(theirs, np.float64)
        assert ours.shape == theirs.shape
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


def reference_case(case):
    """The folder with a real library's files and outputs: the full one in ../shared, or else our own excerpt."""
    return (SHARED / "weight_files" if SHARED.parent.is_dir() else REAL) / case


def unpacked(case, name, folder):
    """A reference weight file, with any config that belongs beside it."""
    source = reference_case(case)
    (folder / name).write_bytes(lzma.decompress((source / f"{name}.xz").read_bytes()))
    if (source / "config.json").exists():
        (folder / "config.json").write_bytes((source / "config.json").read_bytes())
    return folder / name


def start_python(code, *arguments, **environment):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )


def start_jax(code, *arguments, **environment):
    """Tiny networks spend nearly all their time compiling, so XLA is told not to polish its machine code."""
    return start_python(code, *arguments, KERAS_BACKEND="jax", JAX_DISABLE_MOST_OPTIMIZATIONS="1", **environment)


def finish(process):
    try:
        out, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors[-3000:]
    return out
