"""Working with the stages of a built model: asking about them, freezing them, splitting them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import keras

from resnet_keras.layers import Tensor
from resnet_keras.survey import Survey
from resnet_keras.tables import Table
from resnet_keras.variants import Traits

Trainable = bool | int | Iterable[int]
STAGES = (1, 2, 3, 4, 5)


@dataclass(frozen=True)
class Stage:
    stride: int
    channels: int
    parameters: int
    trainable: bool
    traits: Traits = field(repr=False)

    def size(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of this stage's output for an image of that size."""
        return self.traits.feature_length(height, self.stride), self.traits.feature_length(width, self.stride)


def stages(model: keras.Model) -> dict[str, Stage]:
    """The model's stages, from "C1" (the stem) to "C5"."""
    survey = Survey(model)
    survey.require_one_resnet()
    found, traits = {}, survey.traits()
    for number, stride in survey.strides().items():
        layers = [survey.layers[node] for place, node in sorted(survey.places.items()) if place.stage == number]
        found[f"C{number}"] = Stage(
            stride=stride,
            channels=layers[-1].weights[0].shape[0],
            parameters=sum(math.prod(weight.shape) for layer in layers for weight in layer.weights),
            trainable=any(layer.trainable_weights for layer in layers),
            traits=traits,
        )
    return found


def summary(model: keras.Model, size: tuple[int, int] = (224, 224)) -> Table:
    """A row per stage: its output's shape for an image of `size`, stride, parameters, and whether it learns."""
    rows = [
        (name, (*s.size(*size), s.channels), s.stride, f"{s.parameters:,}", "learns" if s.trainable else "frozen")
        for name, s in stages(model).items()
    ]
    return Table(rows, ("stage", "output", "stride", "parameters", "training"), model.name)


def learning_stages(trainable: Trainable) -> set[int]:
    if isinstance(trainable, bool):
        return set(STAGES) if trainable else set()
    chosen = set(trainable) if isinstance(trainable, Iterable) else {trainable}
    if not chosen <= set(STAGES):
        raise ValueError(f"trainable must be True, False or stages from 1 to 5, such as (4, 5), not {trainable!r}")
    return chosen


def set_trainable(model: keras.Model, stages: Trainable) -> None:
    """Let these stages learn and freeze the rest. A top always learns. Call `compile` afterwards."""
    chosen, survey = learning_stages(stages), Survey(model)
    if not survey.places:
        survey.require_one_resnet()
    top = (survey.top() or [None])[0]
    flags = {}
    for node, layer in survey.layers.items():
        place = survey.place(node)
        flags[layer] = place.stage in chosen if place else layer.trainable or node.name == top
    for layer in model._flatten_layers():  # a frozen container hides the weights in it
        if layer not in flags and not layer.trainable and any(part in flags for part in layer._flatten_layers()):
            layer.trainable = True
    for layer, flag in flags.items():
        if layer.trainable != flag:
            layer.trainable = flag
    model.train_function = None  # it was traced for the old set of weights


def stage_output(model: keras.Model, number: int) -> Tensor:
    """The tensor that leaves stage 2, 3, 4 or 5 of a flat model."""
    survey = Survey(model)
    survey.require_one_resnet()
    if not (places := [place for place in survey.places if place.stage == number]):
        raise ValueError(f"{model.name} has no stage {number}")
    node = survey.places[max(places)]
    for _ in ("add", "relu"):
        node = next(reader for reader in survey.nodes if node in reader.inputs)
    if survey.layers[node] not in survey.model.layers:
        raise ValueError(f"the ResNet is nested in {model.name}: pass the ResNet itself, as model.get_layer(name)")
    return survey.layers[node].output


def split(model: keras.Model) -> tuple[keras.Model, keras.Model]:
    """The two halves that a Faster R-CNN uses, sharing the model's weights.

    Returns:
        `features`, from the input to stage 4, and `classifier`, from maps of any size through stage 5
        to their average, (n, channels).
    """
    c4, c5 = stage_output(model, 4), stage_output(model, 5)
    crops = keras.Input((None, None, c4.shape[-1]), dtype=c4.dtype, name="crops")
    stage_5 = keras.models.clone_model(keras.Model(c4, c5), crops, clone_function=lambda layer: layer)
    pooled = keras.layers.GlobalAveragePooling2D(name="avg_pool")(stage_5.output)
    features = keras.Model(model.input, c4, name=f"{model.name}_features")
    return features, keras.Model(stage_5.input, pooled, name=f"{model.name}_classifier")
