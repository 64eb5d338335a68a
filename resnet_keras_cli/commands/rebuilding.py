"""A weight file's model for `convert` and `export`, with an account of how it differs from the one that was saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

import resnet_keras as rk
from resnet_keras.detection.old.checkpoints import obstacle_in
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.network.plain_layers import GLOBAL_POOLS
from resnet_keras.planning import FEATURE_MAPS
from resnet_keras.weights.findings import usual_activation
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.opening import open_weights, resolve

_POOLINGS = {kind: pooling for pooling, kind in GLOBAL_POOLS.items()}


@dataclass(frozen=True)
class Rebuilt:
    model: keras.Model
    source: Path  # the file that was read
    arguments: dict[str, Any]  # those of `rk.resnet` that it would not choose by itself
    is_old_detector: bool  # whether the file would be a whole detector with its settings
    added: list[str]
    left_out: list[str]  # parts that change what the model computes
    training_steps: list[str]  # dropout and augmentation that are left out

    def interface(self) -> str:
        """What goes into the model and what comes out, in words."""
        graph = ModelGraph(self.model)
        pixels, (_, height, width, _) = graph.fed_pixels(), self.model.input.shape
        takes = (
            "pixels in 0..255"
            if graph.preprocessing
            else str(pixels or "images that you have prepared as in its training")
        )
        if height:
            takes += f", at {height}x{width}"
        elif pixels:
            takes += ", at any size (it was evaluated at {}x{})".format(*pixels.sides)
        shapes = " and ".join(str(output.shape[1:]).replace("None", "any") for output in self.model.outputs)
        return (
            f"It takes {takes}, and gives {'class scores' if graph.of_kind('Dense') else 'features'} of shape {shapes}."
        )


def rebuild(weights: str, stated: dict[str, Any], *, for_other_runtimes: bool) -> Rebuilt:
    """Build what a file holds, as nearly as `rk.resnet` can with the arguments that the user has `stated`."""
    source = resolve(weights, stated.get("variant"), stated.get("depth"))
    with open_weights(source, stated.get("part")) as file:
        front = file.front
        preprocess = not front.obstacle and ("pixels" in stated or not _keeps_bare_input(file, for_other_runtimes))
        arguments, left_out = _ending(file)
        size = None if front.obstacle else file.input_size  # What is left out may have changed the images' size.
        image = keras.Input((*(size or (None, None)), file.channels), name="image")
        options = {"include_top": bool(file.top), "input_tensor": image, "include_preprocessing": preprocess}
        steps = file.graph.steps_before()
        if front.obstacle and steps and steps[0].kind == "Preprocessing" and not steps[0].config["given"]:
            # The steps in front of our own layer cannot be rebuilt, but that layer can.
            options["input_tensor"] = rk.Preprocessing(steps[0].config["weights"])(image)
            left_out += [step.name for step in steps[1:]]
        elif not preprocess:
            arguments["include_preprocessing"] = False
            left_out += [step.name for step in steps] or ([front.obstacle] if front.obstacle else [])
        model = rk.resnet(weights=source, **options | arguments | stated)
        graph = ModelGraph(model)

        added = []
        had_preprocessing = front.colour_steps or "preprocessing" in file.contents.names or file.facts.has_preprocessing
        if preprocess and not had_preprocessing:
            added.append(f"preprocessing ({graph.fed_pixels()})")
        if file.top and not file.top.ending.activation and "classifier_activation" not in stated:
            added.append(f"a {usual_activation(file.top.classes)}, since the file records no activation")
        kept = {node.name for node in graph.nodes}
        training_steps = [node.name for node in file.graph.nodes if node.only_trains and node.name not in kept]
        return Rebuilt(model, file.path, arguments, not obstacle_in(file), added, left_out, training_steps)


def _keeps_bare_input(file: WeightFile, for_other_runtimes: bool) -> bool:
    """A whole model that had no preprocessing gets none.

    The exception is another library's model for other runtimes, which have no `preprocess_input` to call.
    """
    if file.front.colour_steps or file.front.layers:
        return False
    return (file.has_graph or file.pixels is None) if file.is_ours else (file.has_graph and not for_other_runtimes)


def _ending(file: WeightFile) -> tuple[dict[str, Any], list[str]]:
    """The `outputs` and `pooling` that end a model as the file's ended, and the parts that they cannot bring back."""
    arguments: dict[str, Any] = {}
    outputs, left_out = file.contents.outputs, []
    if outputs and set(outputs) <= set(FEATURE_MAPS):
        arguments["outputs"] = tuple(outputs)
    else:
        if (last := max(file.backbone).stage) < 5:
            arguments["outputs"] = f"C{last}"
        if len(outputs) > 1:
            left_out.append(f"its {len(outputs)} separate outputs")
    if file.top:
        return arguments, left_out

    steps = file.graph.steps_after() if file.has_graph else []
    poolings = {None if step.config.get("keepdims") else _POOLINGS.get(step.kind) for step in steps}
    if len(steps) == len(outputs) and len(poolings) == 1 and None not in poolings and not left_out:
        return arguments | {"pooling": poolings.pop()}, []
    return arguments, list(dict.fromkeys([*file.head_layers, *(step.name for step in steps), *left_out]))
