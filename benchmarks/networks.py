"""Inference and training against keras.applications at its best."""

from functools import partial

import keras
import numpy as np
import tensorflow as tf

import resnet_keras as rk
from benchmarks import peers
from benchmarks.timing import race, report
from resnet_keras import frcnn
from resnet_keras.utils import hardware

RANDOM = np.random.default_rng(0)
PRECISIONS = ["float32", *["bfloat16"] * hardware.has_hardware_for("bfloat16")]


def images(batch, height=224, width=224):
    return RANDOM.uniform(0, 255, (batch, height, width, 3)).astype("float32")


def compiled(model, name):
    functions = {f"{name}, tf.function": tf.function(model), f"{name}, XLA": tf.function(model, jit_compile=True)}
    return {name: lambda x, function=function: function(x).numpy() for name, function in functions.items()}


def predictors(model):
    return {f"**Predictor, {precision}**": rk.Predictor(model, precision) for precision in PRECISIONS}


def on(x, runners):
    return {name: partial(run, x) for name, run in runners.items()}


def classification(title, model, rival, rival_name, more):
    baselines = compiled(rival, rival_name)
    runners = baselines | {f"{rival_name}, predict": partial(rival.predict, verbose=0)} | predictors(model)
    runners |= {"**Predictor, int8**": rk.Predictor(model, "int8", images(4))} | peers.on_onnx(model) | more
    for batch in (1, 16):
        report(f"{title}, batch {batch}, per image", race(on(images(batch), runners), 5, 0.3), baselines, batch)


def trunk(theirs):
    baselines = compiled(keras.Model(theirs.input, theirs.get_layer("conv4_block6_out").output), "keras.applications")
    ours = predictors(rk.ResNet50(None, "keras-applications", outputs="C4"))
    report("Stem to stage 4 at 600x800", race(on(images(1, 600, 800), baselines | ours)), baselines)


def head(theirs):
    for name in ("conv5_block1_0_conv", "conv5_block1_1_conv"):
        theirs.get_layer(name).strides = (1, 1)  # it is given ready-made 7x7 crops
    stage_5 = keras.Model(theirs.get_layer("conv4_block6_out").output, keras.ops.mean(theirs.output, (1, 2)))
    baselines = on(tf.random.uniform((300, 7, 7, 1024)), compiled(stage_5, "keras.applications"))
    inputs = [keras.Input((None, None, 1024)), keras.Input((None, 4))]
    x = [RANDOM.random((1, 38, 50, 1024), "float32"), RANDOM.integers(1, 19, (1, 300, 4))]
    ours = on(x, predictors(keras.Model(inputs, frcnn.classifier(*inputs, 300))))
    report("The head on 300 RoIs", race(baselines | ours), baselines)


def training():
    def step(model, **options):
        model.compile(keras.optimizers.SGD(1e-6), "sparse_categorical_crossentropy", **options)
        return partial(model.train_on_batch, images(16), np.arange(16))

    def frozen():
        model = keras.applications.ResNet50(weights=None)
        for layer in model.layers:
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
        return model

    # XLA makes this step many times slower on a CPU.
    baselines = {"keras.applications, BN frozen": step(frozen(), jit_compile=bool(hardware.gpus()))}
    model = rk.ResNet50(None, "keras-applications")
    ours = {f"**optimize, {precision}**": step(rk.optimize(model, precision)) for precision in PRECISIONS}
    report("A training step, batch 16, per image", race(baselines | ours), baselines, 16)


def main(options):
    theirs, default = keras.applications.ResNet50(weights=None), rk.ResNet50(None)
    classification("ResNet-50 at 224", rk.ResNet50(None, "keras-applications"), theirs, "keras.applications", {})
    classification("The torchvision variant", default, default, "plain graph", peers.torchvision_resnet50())
    theirs = keras.applications.ResNet50(weights=None, include_top=False)
    trunk(theirs)
    head(theirs)
    training()
