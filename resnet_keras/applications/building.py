"""Building a ResNet from our blocks, in the shape that keras.applications gives it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import keras

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.models import backbone, check_image, model_from
from resnet_keras.network.base import Tensor
from resnet_keras.network.facts import Facts
from resnet_keras.network.plain_layers import GLOBAL_POOLS, global_pool
from resnet_keras.network.style import Style
from resnet_keras.planning import Plan, Request, plan
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.load import fill
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras.weights.preprocessing import Preprocessing


def application(depth: int, variant: str) -> Callable[..., keras.Model]:
    """The function that builds one of the networks. `variant` is its graph, unless its weights need another."""
    is_v2 = variant == "keras-v2"
    title = f"ResNet{depth}V2" if is_v2 else f"ResNet{depth}"

    def build(
        include_top: bool = True,
        weights: PathLike | None = "imagenet",
        input_tensor: Tensor | None = None,
        input_shape: Sequence[int | None] | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        name: str = title.lower(),
    ) -> keras.Model:
        """Build the ResNet that keras.applications has under this name. It takes what `preprocess_input` gives.

        Args:
            include_top: whether to end in the classifier.
            weights: "imagenet", None for random ones, a preset, or a weight file. The input stays the same. Weights
                of another variant bring their own graph, which has a few more layers.
            input_tensor: a Keras tensor to build on, in the place of a new input.
            input_shape: (height, width, channels). None: (224, 224, 3) with a top, and any size without.
            pooling: "avg" or "max" to pool the feature map, where there is no top.
            classes: the size of the top. It must be that of the weights' own.
            classifier_activation: that of the top. None gives logits.
            name: the model's name.

        Raises:
            WeightsError: the weights cannot be read, or would leave a part of the model random.
        """
        shape = input_shape or ((224, 224, 3) if include_top else (None, None, 3))
        image = check_image(keras.Input(shape) if input_tensor is None else input_tensor)
        opened = nullcontext() if weights is None else open_weights(resolve(weights, variant, depth))
        with keras.StatelessScope(), opened as file:  # Variables that the file fills then get no random start.
            x = _features(image, _plan(depth, variant, file), is_v2)
            if include_top:
                x = global_pool("avg").build("avg_pool")(x)
                x = keras.layers.Dense(classes, classifier_activation, name="predictions")(x)
            elif pooling in GLOBAL_POOLS:  # As in Keras, any other value means no pooling.
                x = global_pool(pooling).build(f"{pooling}_pool")(x)
            model = model_from(image, x, name)
            if file:
                _fill(model, file, classes if include_top else None)
        return model

    build.__name__ = build.__qualname__ = title
    return build


def _plan(depth: int, variant: str, file: WeightFile | None) -> Plan:
    planned = plan(Request(depth, None if file else variant, include_top=False, include_preprocessing=False), file)
    if (planned.variant == "keras-v2") != (variant == "keras-v2"):
        raise WeightsError(f"it holds ResNet{depth}{'V2' if planned.variant == 'keras-v2' else ''}: call that")
    # A file from this module that converted its input does so again, whatever it was really fed.
    return replace(planned, pixels=file.facts.pixels) if file and file.facts.given else planned


def _features(x: Tensor, planned: Plan, is_v2: bool) -> Tensor:
    """The backbone. If its weights were trained on other pixels than Keras's, a layer converts them first."""
    given = PIXELS["-1..1" if is_v2 else "caffe"]
    if planned.pixels and not planned.pixels.has_colours_of(given):
        x = Preprocessing(planned.pixels, given=asdict(given))(x)
    style = Style(planned.variant, "batch", trainable=True, like_keras=True)
    return backbone(x, planned, style, Facts(pixels=planned.pixels, channels=x.shape[-1]))["C5"]


def _fill(model: keras.Model, file: WeightFile, classes: int | None) -> None:
    """Load the backbone and any top. Layers of the caller's, in front of `input_tensor`, are left alone."""
    graph = ModelGraph(model, "", with_rest=True)
    if classes is None:
        fill(graph, file, sources={})
        return
    if not file.top or not file.top.ending.is_average_and_dense:
        raise WeightsError("it has no top that is an average and one dense layer: pass include_top=False")
    if file.top.classes != classes:
        raise WeightsError(f"its top has classes={file.top.classes}, not {classes}: pass that, or include_top=False")
    fill(graph, file, sources={"predictions": file.top.name})
