"""Whole networks. `resnet` decides what to build, builds it stage by stage, and fills it with weights."""

import inspect
import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any

import keras

from resnet_keras.graph.input_steps import refuse_leftover_steps
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.stages import Trainable, learning_stages, set_trainable
from resnet_keras.network import blocks
from resnet_keras.network.base import Tensor
from resnet_keras.network.dilation import stage_dilation
from resnet_keras.network.facts import Facts
from resnet_keras.network.plain_layers import global_pool
from resnet_keras.network.prefixes import checked_prefix
from resnet_keras.network.style import BeforeAdd, Style
from resnet_keras.network.variants import DEPTHS
from resnet_keras.planning import Plan, Request, plan
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.pixels import StatedPixels, stated_pixels
from resnet_keras.weights.load import fill
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras.weights.preprocessing import Preprocessing
from resnet_keras.weights.rebuilding import Rebuilder


def resnet(
    depth: int | None = None,
    weights: PathLike | None = "imagenet",
    variant: str | None = None,
    include_top: bool | None = None,
    classes: int | Sequence[str] | None = None,
    classifier_activation: str | None = "auto",
    outputs: str | Sequence[str] | None = None,
    pooling: str | None = None,
    trainable: Trainable = True,
    norm: str = "fixed",
    output_stride: int | None = None,
    input_shape: Sequence[int | None] | None = None,
    input_tensor: Tensor | None = None,
    include_preprocessing: bool = True,
    name: str | None = None,
    *,
    pixels: StatedPixels | None = None,
    part: str | None = None,
    width_factor: int | None = None,
    before_add: BeforeAdd | None = None,
    prefix: str = "",
) -> keras.Model:
    """Build a ResNet as a flat functional model, and load its weights.

    Args:
        depth: 18, 34, 50, 101 or 152. None: what the weights hold, else 50.
        weights: "imagenet" (the best for this variant and depth), a preset, a path, "hf://owner/name", or None
            for random ones.
        variant: which library's graph. None: what the weights need, else "torchvision".
        include_top: whether to end in a classifier. None: if the weights have one, or are None.
        classes: a count or a list of names. The top is new where this differs from the weights' classes.
        classifier_activation: such as "softmax", or None for logits. "auto": the one that the file records for its
            top, else a softmax, or a sigmoid for a single class.
        outputs: "C4" for that stage's feature map, or ("C3", "C4", "C5") for a dict of them. There is then no top.
            "C1" is the stem's map at stride 2.
        pooling: "avg" or "max" to pool the feature maps, without a top. With `include_top=True` or `classes`, it
            is the pool of a top that is new, or whose file does not record it.
        trainable: True, False, or the stages that learn, such as (4, 5). The stem is 1. A top always learns.
        norm: "fixed" for `FixedBatchNormalization`, or "batch" for Keras's `BatchNormalization`.
        output_stride: 32, or 16 or 8 to dilate the last stages. None: what the weights were saved with, else 32.
        input_shape: (height, width, channels). None: any height and width, unless the file's layers need their own,
            or it holds a model that was built here with a fixed shape. The stem is adapted to other channel counts.
        input_tensor: a Keras tensor to build on, in the place of a new input.
        include_preprocessing: whether the model takes RGB in 0..255 and normalises it as its weights need. False also
            leaves out any other layer that the file has in front of its stem.
        name: the model's name.
        pixels: what the stem was trained on, where the file does not record it: "caffe", "torch", "0..1", "-1..1",
            "0..255", or a dict of `mean`, `std` and optionally `bgr`. The model still takes RGB in 0..255.
        part: which network of several in one file, by its prefix or key, such as "encoder_q".
        width_factor: 2 for Wide ResNet. None: what the weights hold, else 1.
        before_add: a function that each block applies to its branch. The layers that it makes start at random.
        prefix: a word to put before each layer's name, so that one flat model can hold several ResNets.

    Raises:
        WeightsError: the weights cannot be read, or are not those of the network that is asked for, or
            their file leaves out a fact that has to be stated.

    Example:
        >>> backbone = rk.resnet(depth=18, outputs=("C4", "C5"), trainable=(5,))
        >>> backbone.output["C4"].shape
        (None, None, None, 256)
    """
    request = Request(
        depth=depth,
        variant=variant,
        include_top=include_top,
        classes=classes,
        classifier_activation=classifier_activation,
        outputs=outputs,
        pooling=pooling,
        output_stride=output_stride,
        input_shape=input_shape,
        include_preprocessing=include_preprocessing,
        pixels=stated_pixels(pixels),
        width_factor=width_factor,
    )
    learning, prefix = learning_stages(trainable), checked_prefix(prefix)
    opened = nullcontext() if weights is None else open_weights(resolve(weights, variant, depth), part)
    # Variables are allocated only when this scope ends, so those that the file fills never get a random start.
    with keras.StatelessScope(), opened as file:
        planned, rebuilder = plan(request, file), Rebuilder(file, prefix)
        style = Style(planned.variant, norm, trainable=True, prefix=prefix)
        model = _build(planned, rebuilder, style, before_add, input_tensor, name)
        graph = ModelGraph(model, prefix, with_rest=True)
        if file:
            fill(graph, file, pixels=request.pixels, sources=rebuilder.sources)
    _label(graph, planned)
    if input_tensor is not None:
        refuse_leftover_steps(model)
    # Stages are frozen only now, since a variable that is frozen when it is allocated can never be thawed.
    set_trainable(model, learning, prefix)
    return model


def _build(
    planned: Plan,
    rebuilder: Rebuilder,
    style: Style,
    before_add: BeforeAdd | None,
    input_tensor: Tensor | None,
    name: str | None,
) -> keras.Model:
    image = keras.Input(planned.input_shape, name=style.name("image")) if input_tensor is None else input_tensor
    x = rebuilder.front(check_image(image), planned.front.before)
    if planned.include_preprocessing and planned.pixels:
        x = Preprocessing(planned.pixels, name=style.name("preprocessing"))(x)
    x = rebuilder.front(x, planned.front.after)
    facts = Facts(pixels=planned.pixels, channels=image.shape[-1])
    feature_maps = backbone(x, planned, style, facts, before_add)
    if top := planned.top:
        outputs = rebuilder.top(feature_maps["C5"], top.ending, top.is_new)
    else:
        outputs = _features(planned, feature_maps, style)
    return model_from(image, outputs, name or _unused_name(f"resnet{planned.depth}"))


def check_image(image: Tensor) -> Tensor:
    """Return a tensor that a ResNet can be built on, or raise a ValueError."""
    if len(image.shape) != 4 or image.shape[-1] is None or keras.config.image_data_format() != "channels_last":
        raise ValueError(f"the input must be channels_last, (height, width, channels), not {image.shape[1:]}")
    return image


def model_from(image: Tensor, outputs: Any, name: str) -> keras.Model:
    """The model that ends in these outputs. It includes whatever the caller has built in front of `image`."""
    sources = keras.utils.get_source_inputs(image)
    return keras.Model(sources[0] if len(sources) == 1 else sources, outputs, name=name)


def backbone(
    x: Tensor, planned: Plan, style: Style, facts: Facts, before_add: BeforeAdd | None = None
) -> dict[str, Tensor]:
    """The stem and the stages, as far as the plan needs them. Returns each one's output, from "C1" on."""
    feature_maps = {"C1": blocks.stem_conv(x, style, DEPTHS[planned.depth].width, facts)}
    x = blocks.stem_pool(feature_maps["C1"], style)
    for number in (2, 3, 4, 5):
        if feature_maps.keys() >= set(planned.feature_maps):
            break
        x = feature_maps[f"C{number}"] = blocks.stage(
            x,
            number,
            planned.depth,
            dilation=stage_dilation(number, planned.output_stride),
            width_factor=planned.width_factor,
            before_add=before_add,
            **asdict(style),
        )
    return feature_maps


def _features(planned: Plan, feature_maps: dict[str, Tensor], style: Style) -> Tensor | dict[str, Tensor]:
    """What a model without a top gives: one feature map, or a dict of them."""

    def pooled(map_name: str, layer_name: str) -> Tensor:
        x = feature_maps[map_name]
        return global_pool(planned.pooling).build(style.name(layer_name))(x) if planned.pooling else x

    if planned.gives_dict:
        return {map_name: pooled(map_name, f"{map_name}_pool") for map_name in planned.feature_maps}
    return pooled(planned.feature_maps[0], f"{planned.pooling}_pool")


def _label(graph: ModelGraph, planned: Plan) -> None:
    """Give the top its class names. Those of the caller win over the file's."""
    if planned.top and planned.top.labels:
        last_dense = [node for node in graph.nodes if node.kind == "Dense"][-1]
        graph.adopt(Facts(pixels=planned.pixels, labels={last_dense.name: planned.top.labels}))


def _unused_name(name: str) -> str:
    """Two ResNets in one model need two names, so the second is numbered as Keras numbers layers."""
    number = keras.backend.get_uid(name) - 1
    return f"{name}_{number}" if number else name


def _with_depth(depth: int) -> Callable[..., keras.Model]:
    """`resnet` with its depth set, under a name, signature and docstring of its own."""

    def build(*args: Any, **kwargs: Any) -> keras.Model:
        return resnet(depth, *args, **kwargs)

    signature = inspect.signature(resnet)
    _, *parameters = signature.parameters.values()
    build.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    build.__name__ = build.__qualname__ = f"ResNet{depth}"
    description = (resnet.__doc__ or "").replace("a ResNet", f"ResNet-{depth}", 1).partition("Example:")[0]
    build.__doc__ = re.sub(r" *depth: .*\n", "", description)
    return build


ResNet18 = _with_depth(18)
ResNet34 = _with_depth(34)
ResNet50 = _with_depth(50)
ResNet101 = _with_depth(101)
ResNet152 = _with_depth(152)
