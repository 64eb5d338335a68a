"""Working with the stages of a built model: asking about them, freezing them, splitting them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import keras

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.network.base import Tensor
from resnet_keras.network.variants import Traits
from resnet_keras.utils.keras_internals import all_layers
from resnet_keras.utils.tables import Table

Trainable = bool | int | Iterable[int]
STAGES = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class Stage:
    """What `stages` tells of one stage.

    Attributes:
        stride: the pixels from one cell of its output to the next.
        channels: those of its output.
        parameters: the number of values in its weights.
        trainable: whether any of them learn.
        traits: those of the model's variant, which decide the exact size of the output.
    """

    stride: int
    channels: int
    parameters: int
    trainable: bool
    traits: Traits = field(repr=False)

    def size(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of this stage's output.

        Args:
            height: that of the image, in pixels.
            width: that of the image, in pixels.
        """
        return self.traits.feature_length(height, self.stride), self.traits.feature_length(width, self.stride)


def stages(model: keras.Model, prefix: str | None = None) -> dict[str, Stage]:
    """The model's stages, from "C1" (the stem, before its pool) to "C5".

    Args:
        model: any model that holds a ResNet.
        prefix: which ResNet, where it holds several.

    Example:
        >>> c4 = rk.stages(rk.ResNet18(weights=None))["C4"]
        >>> c4.stride, c4.channels, c4.size(600, 800)
        (16, 256, (38, 50))
    """
    graph = ModelGraph(model, prefix)
    graph.require_one_resnet()
    found, traits = {}, graph.traits()
    for number, stride in graph.stage_strides().items():
        layers = [graph.layers[node] for position, node in sorted(graph.positions.items()) if position.stage == number]
        found[f"C{number}"] = Stage(
            stride=stride,
            channels=layers[-1].weights[0].shape[-1],
            parameters=sum(math.prod(weight.shape) for layer in layers for weight in layer.weights),
            trainable=any(layer.trainable_weights for layer in layers),
            traits=traits,
        )
    return found


def summary(model: keras.Model, size: tuple[int, int] = (224, 224)) -> Table:
    """A table with a row for each stage: its output's shape, its stride, its parameters, and whether it learns.

    Args:
        model: any model that holds one ResNet.
        size: the height and width of the image that the shapes are for.
    """
    rows = []
    for name, stage in stages(model).items():
        shape = (*stage.size(*size), stage.channels)
        rows.append((name, shape, stage.stride, f"{stage.parameters:,}", "learns" if stage.trainable else "frozen"))
    return Table(rows, ("stage", "output", "stride", "parameters", "training"), model.name)


def learning_stages(trainable: Trainable) -> set[int]:
    """The numbers of the stages that a `trainable` argument stands for."""
    if isinstance(trainable, bool):
        return set(STAGES) if trainable else set()
    chosen = set(trainable) if isinstance(trainable, Iterable) else {trainable}
    if not chosen <= set(STAGES):
        raise ValueError(f"trainable must be True, False or stages from 1 to 5, such as (4, 5), not {trainable!r}")
    return chosen


def set_trainable(model: keras.Model, stages: Trainable, prefix: str | None = None) -> None:
    """Let some stages learn and freeze the rest. A top always learns. Call `compile` afterwards.

    Args:
        model: any model that holds a ResNet.
        stages: True, False, or the numbers of the stages that learn, such as (4, 5). The stem is 1.
        prefix: which ResNet, where it holds several. None: all of them.
    """
    chosen, whole = learning_stages(stages), ModelGraph(model)
    prefixes = whole.prefixes if prefix is None else [prefix]
    learns = {layer: layer.trainable for layer in whole.layers.values()}
    for graph in [ModelGraph(model, one) for one in prefixes] if any([*prefixes, *whole.prefixes]) else [whole]:
        if not graph.positions:
            graph.require_one_resnet()
        top = graph.top()
        for node, layer in graph.layers.items():
            if position := graph.position(node):
                learns[layer] = position.stage in chosen
            elif top and node.name == top[0]:
                learns[layer] = True

    # A frozen container hides all the weights in it. Thawing it thaws its layers, so each is set again afterwards.
    for container in (model, *all_layers(model)):
        is_container = container not in learns and any(part in learns for part in all_layers(container))
        if is_container and not container.trainable:
            container.trainable = True
    for layer, flag in learns.items():
        if layer.trainable != flag:
            layer.trainable = flag
    model.train_function = None  # The old one was traced for the old set of weights.


def stage_output(model: keras.Model, number: int) -> Tensor:
    """The tensor that leaves a stage of a flat model."""
    graph = ModelGraph(model)
    graph.require_one_resnet()
    if not any(position.stage == number for position in graph.positions):
        raise ValueError(f"{model.name} has no stage {number}")
    layer = graph.layers[graph.stage_end(number)]
    if layer not in model.layers:
        raise ValueError(f"the ResNet is nested in {model.name}: pass the ResNet itself, as model.get_layer(name)")
    return layer.output


def split(model: keras.Model) -> tuple[keras.Model, keras.Model]:
    """The two halves that a Faster R-CNN uses. Both share the model's weights.

    Args:
        model: a flat model with all five stages, as `resnet` builds it.

    Returns:
        `features`, from the input to stage 4, and `classifier`, which takes crops of any size from that map through
        stage 5 to their average, as (crops, channels).
    """
    c4, c5 = stage_output(model, 4), stage_output(model, 5)
    features = keras.Model(model.input, c4, name=f"{model.name}_features")
    crops = keras.Input((None, None, c4.shape[-1]), dtype=c4.dtype, name="crops")
    # This "clone" calls the very same layers again, on an input whose size is free.
    stage_5 = keras.models.clone_model(keras.Model(c4, c5), crops, clone_function=lambda layer: layer)
    pooled = keras.layers.GlobalAveragePooling2D(name="avg_pool")(stage_5.output)
    return features, keras.Model(stage_5.input, pooled, name=f"{model.name}_classifier")
