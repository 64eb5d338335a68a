"""Whole networks, built stage by stage."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from numbers import Integral

import keras

from resnet_keras import blocks
from resnet_keras.checkpoints import Checkpoint, open_checkpoint, resolve
from resnet_keras.errors import WeightsError, one_of
from resnet_keras.files import PathLike
from resnet_keras.input_steps import refuse_leftover_steps
from resnet_keras.layers import Card, Preprocessing, Tensor
from resnet_keras.loading import deferred_variables, fill
from resnet_keras.naming import STEM_CONV, Place, block_counts
from resnet_keras.presets import usual_pixels
from resnet_keras.staging import Trainable, learning_stages, set_trainable
from resnet_keras.survey import Survey
from resnet_keras.variants import DEPTHS, OUTPUT_STRIDES, VARIANTS

_OUTPUTS = ("C2", "C3", "C4", "C5")


class _Default(str):
    """A default that can be told from the same value given by the caller."""


_SOFTMAX = _Default("softmax")
_POOLS = {"avg": keras.layers.GlobalAveragePooling2D, "max": keras.layers.GlobalMaxPooling2D}


def resnet(
    depth: int | None = None,
    weights: PathLike | None = "imagenet",
    variant: str | None = None,
    include_top: bool | None = None,
    classes: int | Sequence[str] | None = None,
    classifier_activation: str | None = _SOFTMAX,
    outputs: str | Sequence[str] | None = None,
    pooling: str | None = None,
    trainable: Trainable = True,
    norm: str = "fixed",
    output_stride: int | None = None,
    input_shape: Sequence[int | None] | None = None,
    input_tensor: Tensor | None = None,
    include_preprocessing: bool = True,
    name: str | None = None,
) -> keras.Model:
    """Build a ResNet as a flat functional model, and load its weights.

    Args:
        depth: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: "imagenet" (the best for this variant and depth), a preset, a path, or None for random ones.
        variant: which graph. None: what the weights need, else "torchvision".
        include_top: whether to end in a classifier. None: if the weights have one, or are None.
        classes: a count or a list of names. The top is new where this differs from the weights' classes.
        classifier_activation: None for logits. If not given, a top keeps the one that its file records.
        outputs: "C4" for that stage's feature map, or ("C3", "C4", "C5") for a dict of them. There is then no top.
        pooling: "avg" or "max" to pool the feature maps, without a top.
        trainable: True, False, or the stages that learn, such as (4, 5). The stem is 1. A top always learns.
        norm: "fixed" for FixedBatchNormalization, "batch" for Keras's BatchNormalization.
        output_stride: 32, or 16 or 8 to dilate the last stages. None: what the weights were saved with, else 32.
        input_shape: (height, width, channels), by default (None, None, 3), or the fixed shape of a model that was
            built here and is reopened whole. The stem is adapted to other channels.
        input_tensor: a Keras tensor to build on, in place of a new input.
        include_preprocessing: whether the model takes RGB in 0..255 and normalises it as its weights need.
        name: the model's name.
    """
    one_of("depth", depth, (*DEPTHS, None))
    one_of("variant", variant, (*VARIANTS, None))
    one_of("pooling", pooling, (*_POOLS, None))
    one_of("output_stride", output_stride, (*OUTPUT_STRIDES, None))
    wanted = [outputs] if isinstance(outputs, str) else ["C5"] if outputs is None else list(outputs)
    last = max(int(one_of("outputs", output, _OUTPUTS)[1]) for output in wanted or [""])
    learning = learning_stages(trainable)
    if (outputs or pooling or include_top is False) and (include_top or classes is not None):
        raise ValueError(
            "include_top=True and classes ask for a top, which outputs, pooling and include_top=False omit"
        )
    if outputs or pooling or classes is not None:
        include_top = classes is not None

    opened = nullcontext() if weights is None else open_checkpoint(resolve(weights, variant, depth))
    with deferred_variables(), opened as file:
        if file:
            depth, variant = _network_in(file, depth, variant)
            include_top = file.has_classifier if include_top is None else include_top
            output_stride = output_stride or _output_stride_of(file)
            as_saved = outputs is None and classes is None and include_top == file.has_classifier
            if input_shape is None and as_saved and file.input_size and file.writer == "resnet_keras":
                input_shape = (*file.input_size, file.channels)
        depth, variant, output_stride = depth or 50, variant or "torchvision", output_stride or 32
        pixels = file.pixels if file else usual_pixels(variant)
        if include_preprocessing and not pixels:
            raise WeightsError(
                "we cannot tell or rebuild how its images were preprocessed: pass include_preprocessing=False"
            )

        image = x = _input(input_shape, input_tensor, file.channels if file else 3)
        if include_preprocessing and pixels:
            x = Preprocessing(pixels)(x)
        note = {"pixels": pixels and asdict(pixels), "channels": image.shape[-1]}
        x = blocks.stem(x, variant=variant, norm=norm, filters=DEPTHS[depth].width, note=note)
        maps = {}
        for number in range(2, last + 1):
            dilation = max(2**number // output_stride, 1)
            x = blocks.stage(x, number, depth, variant=variant, norm=norm, dilation=dilation)
            maps[f"C{number}"] = x

        labels, new_head = {}, False
        if include_top is not False:
            count, names, new_head = _classes(classes, file)
            if classifier_activation is _SOFTMAX:
                recorded = file.top.activation if file and file.top and not new_head else None
                classifier_activation = recorded or ("sigmoid" if count == 1 else "softmax")
            x = _POOLS["avg"](name="avg_pool")(x)
            x = keras.layers.Dense(count, classifier_activation, dtype="float32", name=f"fc{count}")(x)
            labels = {f"fc{count}": names} if names else {}
        elif isinstance(outputs, str | None):
            x = _POOLS[pooling](name=f"{pooling}_pool")(x) if pooling else x
        else:
            x = {key: _POOLS[pooling](name=f"{key}_pool")(maps[key]) if pooling else maps[key] for key in wanted}

        sources = keras.utils.get_source_inputs(image)
        model = keras.Model(sources[0] if len(sources) == 1 else sources, x, name=name or _free_name(f"resnet{depth}"))
        if input_tensor is not None:
            refuse_leftover_steps(model)
        survey = Survey(model)
        if file:
            fill(survey, file, new_head=new_head)
        survey.first(Card).add_labels(labels)
    set_trainable(model, learning)  # only now: a variable that is frozen when it is allocated never thaws
    return model


ResNet18 = partial(resnet, 18)
ResNet34 = partial(resnet, 34)
ResNet50 = partial(resnet, 50)
ResNet101 = partial(resnet, 101)
ResNet152 = partial(resnet, 152)


def _network_in(file: Checkpoint, depth: int | None, variant: str | None) -> tuple[int, str]:
    if file.foreign_layer:
        raise WeightsError(f"its backbone has a layer that ResNet has not: {file.foreign_layer}")
    if STEM_CONV not in file.backbone:
        raise WeightsError("the weights of the stem are missing: load it into your own model with rk.load_weights")
    if file.depth is None:
        counts = tuple(block_counts(file.backbone).values())[1:]
        raise WeightsError(f"its stages have {counts} blocks, unlike any depth: compose it, and use rk.load_weights")
    if file.shape(Place(2, 0, 1, False))[3] > DEPTHS[file.depth].width:
        raise WeightsError("it holds Wide ResNet, which we do not build: compose it, and use rk.load_weights")
    if not file.variants:
        raise WeightsError(f"its graph is none of our variants: {file.graphs[0]}")
    choices = " or ".join(f"variant={choice!r}" for choice in file.variants)
    if variant is None and len(file.variants) > 1:
        raise WeightsError(f"nothing in it tells which graph it was trained in: pass {choices} (the first is usual)")
    if variant not in (*file.variants, None):
        raise WeightsError(f"it needs {choices}, not {variant!r}")
    if depth not in (file.depth, None):
        raise WeightsError(f"it has depth {file.depth}, not {depth}: use rk.resnet(weights={file.source!r})")
    return file.depth, variant or file.variants[0]


def _output_stride_of(file: Checkpoint) -> int:
    if file.output_stride is None:
        raise WeightsError(
            "its strides and dilation are those of no output_stride: compose it, and use rk.load_weights"
        )
    return file.output_stride


def _input(shape: Sequence[int | None] | None, tensor: Tensor | None, channels: int) -> Tensor:
    if tensor is None:
        tensor = keras.Input(shape or (None, None, channels), name="image")
    if len(tensor.shape) != 4 or tensor.shape[-1] is None or keras.config.image_data_format() != "channels_last":
        raise ValueError(f"the input must be channels_last, (height, width, channels), not {tensor.shape[1:]}")
    return tensor


def _classes(classes: int | Sequence[str] | None, file: Checkpoint | None) -> tuple[int, list[str] | None, bool]:
    """The size of the top, its class names if they are given, and whether it is new."""
    top = file.top if file else None
    if classes is None:
        if file and not top:
            head = f"a head that we cannot rebuild ({', '.join(file.others[:4])})" if file.others else "no top"
            raise WeightsError(f"it has {head}: pass include_top=False, or classes= for a new one")
        return top.classes if top else 1000, None, False
    names = None if isinstance(classes, int | Integral) else list(map(str, classes))
    count = int(classes) if isinstance(classes, int | Integral) else len(classes)
    if count < 1 or isinstance(classes, str):
        raise ValueError(f"classes must be a positive count or a list of names, not {classes!r}")
    same = top is not None and top.classes == count and (not names or not top.labels or names == top.labels)
    return count, names, not same


def _free_name(name: str) -> str:
    """Two ResNets in one model need two names."""
    number = keras.backend.get_uid(name) - 1
    return f"{name}_{number}" if number else name
