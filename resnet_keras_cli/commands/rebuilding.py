"""A weight file's model for `convert` and `export`, with an account of how it differs from the one that was saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

import resnet_keras as rk
from resnet_keras.detection.old.checkpoints import obstacle_in
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.opening import open_weights, resolve

_POOLINGS = {"GlobalAveragePooling2D": "avg", "GlobalMaxPooling2D": "max"}


@dataclass(frozen=True)
class Rebuilt:
    model: keras.Model
    source: Path  # the file that was read
    arguments: dict[str, Any]  # those of `rk.resnet` that it would not choose by itself
    is_old_detector: bool  # whether the file would be a whole detector with its settings
    added: list[str]
    left_out: list[str]  # parts that change what the model computes
    training_steps: list[str]  # dropout and augmentation, which are left out too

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
        return f"It takes {takes}, and gives {'class scores' if graph.top() else 'features'} of shape {shapes}."


def rebuild(weights: str, depth: int | None, variant: str | None, *, for_other_runtimes: bool) -> Rebuilt:
    """Build what a file holds, as nearly as `rk.resnet` can.

    A file with a graph keeps its input as it was, without preprocessing if it had none. The exception is another
    library's model `for_other_runtimes`, which have no `preprocess_input` to call.
    """
    source = resolve(weights, variant, depth)
    with open_weights(source) as file:
        steps = file.graph.steps_before()
        keeps_bare_input = file.has_graph and not steps and (file.is_ours or not for_other_runtimes)
        preprocess = file.pixels is not None and not keeps_bare_input
        arguments, left_out = _ending(file)
        image = keras.Input((*(file.input_size or (None, None)), file.channels), name="image")
        options = {"include_top": bool(file.top), "input_tensor": image, "include_preprocessing": preprocess}
        if file.pixels is None and steps and steps[0].kind == "Preprocessing" and not steps[0].config["given"]:
            # The steps in front of our own layer cannot be rebuilt, but that layer can.
            options["input_tensor"] = rk.Preprocessing(steps[0].config["weights"])(image)
            left_out += [step.name for step in steps[1:]]
        elif not preprocess:
            arguments["include_preprocessing"] = False
            left_out += [step.name for step in steps]
        model = rk.resnet(depth, source, variant, **options | arguments)

        added = []
        had_preprocessing = steps or "preprocessing" in file.contents.names or file.facts.has_preprocessing
        if preprocess and not had_preprocessing:
            added.append(f"preprocessing ({file.pixels})")
        if file.top and not file.top.activation:
            added.append(f"a {model.layers[-1].activation.__name__}, since the file records no activation")
        training_steps = [node.name for node in file.graph.nodes if node.only_trains]
        return Rebuilt(model, file.path, arguments, not obstacle_in(file), added, left_out, training_steps)


def _ending(file: WeightFile) -> tuple[dict[str, Any], list[str]]:
    """The `outputs` and `pooling` that end a model as the file's ended, and the parts that they cannot bring back."""
    arguments: dict[str, Any] = {}
    outputs, left_out = file.contents.outputs, []
    if outputs and set(outputs) <= {"C2", "C3", "C4", "C5"}:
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
    return arguments, list(dict.fromkeys([*file.others, *(step.name for step in steps), *left_out]))
