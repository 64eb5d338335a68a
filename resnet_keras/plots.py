"""Pictures for notebooks. Each function returns a matplotlib figure."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.graph.node import Node
from resnet_keras.graph.stages import stage_output, stages
from resnet_keras.inference import as_seen, classify, preprocessing_of
from resnet_keras.judging.gradcam import explain
from resnet_keras.training.history import TABLE, History
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.images import decode, list_images
from resnet_keras.utils.pixels import StatedPixels

__all__ = ["activation_map", "curves", "graphs", "predictions", "stage_responses"]


def _panels(rows: int, columns: int, widths: list[float] | None = None) -> tuple[Any, np.ndarray]:
    from resnet_keras.utils.figures import panels

    return panels(rows, columns, widths)


def _short(label: str) -> str:
    return label.split(",")[0]


def _feature_maps(model: keras.Model, seen: np.ndarray, names: list[str]) -> list[np.ndarray]:
    taps = keras.Model(model.input, [stage_output(model, int(name[1])) for name in names])
    outputs = keras.tree.flatten(taps(seen[None].astype(np.float32)))
    return [np.asarray(output, np.float32)[0] for output in outputs]


def predictions(model: keras.Model, images: Any, top: int = 5) -> Any:
    """Each image beside a bar chart of its best classes.

    Args:
        model: one that `classify` takes.
        images: 1 to 32 images, in any form that `classify` takes.
        top: how many classes to show for each.
    """
    sources = list_images(images)
    if not 0 < len(sources) <= 32:
        raise ValueError(f"one figure holds 1 to 32 images, not {len(sources)}")
    value_range = preprocessing_of(ModelGraph(model)).value_range
    figure, axes = _panels(len(sources), 2, [1.2, 1.5])
    for (left, right), source, best in zip(axes, sources, classify(model, sources, top), strict=True):
        left.imshow(decode(source, 400, value_range))
        bars = right.barh(range(len(best)), [found.score for found in best], color="#0072b2")
        right.bar_label(
            bars, [f"{_short(found.label)}  {found.score:.0%}" for found in best], padding=4, parse_math=False
        )
        right.set(xlim=(0, 1.7), ylim=(top - 0.5, -0.5))
    return figure


def activation_map(
    model: keras.Model,
    image: Any,
    index: int | str | Sequence[int | str] | None = None,
    stage: str | None = None,
    *,
    pixels: StatedPixels | None = None,
) -> Any:
    """The image beside its Grad-CAM map. `rk.activation_map` gives the map as an array.

    Args:
        model: a functional or sequential classifier with one ResNet in it, nested or not, and any head.
        image: one image, in any form that `classify` takes.
        index: that of the class, or its name, or a list of these for a map of each. None: the best class.
        stage: "C1" to "C5". None: the last.
        pixels: what the model takes, if it does not normalise its own input, such as "caffe". See `resnet`.
    """
    classes: list[Any] = list(index) if isinstance(index, list | tuple) and index else [index]
    explanations = explain(model, image, classes, stage, pixels)
    figure, axes = _panels(1, 1 + len(classes))
    for panel in axes[0]:
        panel.imshow(explanations[0].seen, cmap="gray")
    extent = axes[0, 0].images[0].get_extent()
    for panel, (_, heat, label) in zip(axes[0, 1:], explanations, strict=True):
        panel.imshow(heat, cmap="inferno", alpha=0.6, interpolation="catrom", extent=extent, vmin=0, vmax=1)
        panel.set_title(_short(label), parse_math=False)
    return figure


def stage_responses(model: keras.Model, image: Any) -> Any:
    """What each stage responds to: the mean of its output over the channels.

    Args:
        model: a flat model with a `Preprocessing` layer, as `resnet` builds it.
        image: one image, in any form that `classify` takes.
    """
    seen, names = as_seen(model, image), list(stages(model))
    figure, axes = _panels(1, len(names) + 1)
    axes[0, 0].imshow(seen, cmap="gray")
    for panel, name, features in zip(axes[0, 1:], names, _feature_maps(model, seen, names), strict=True):
        panel.imshow(features.mean(axis=-1), cmap="inferno")
        panel.set_title(f"{name}: {'x'.join(map(str, features.shape))}")
    return figure


def curves(folder: PathLike) -> Any:
    """A run's losses and scores, epoch by epoch. The run may still be going on.

    Args:
        folder: the run's, of `finetune` or of the detector's `train`.
    """
    history = History.stored_in(as_path(folder))
    if not history.rows:
        raise FileNotFoundError(f"{folder} has no {TABLE}: a run writes one after its first epoch")
    return history.curves()


def graphs(models: dict[str, keras.Model]) -> Any:
    """Small models, such as single blocks, side by side as boxes and arrows.

    Args:
        models: each model, under the title to show above it.
    """
    figure, axes = _panels(1, len(models), [1.7] * len(models))
    figure.set_figheight(5.5)
    for panel, (title, model) in zip(axes[0], models.items(), strict=True):
        spots = _spots(ModelGraph(model).nodes)
        for node, (column, row) in spots.items():
            box = {"boxstyle": "round", "facecolor": "#cfe6f5" if node.kind == "Conv2D" else "white"}
            panel.text(column, row, node.name, ha="center", va="center", size=8, bbox=box, parse_math=False)
            for source in node.inputs:
                skips_rows = row - spots[source][1] > 1
                bend = -0.45 if skips_rows else 0
                arrow = {"arrowstyle": "->", "shrinkA": 8, "shrinkB": 8, "connectionstyle": f"arc3,rad={bend}"}
                panel.annotate("", (column, row), spots[source], arrowprops=arrow, zorder=0)
        last_row = max(row for _, row in spots.values())
        panel.set(xlim=(-0.6, 1.6), ylim=(last_row + 0.5, -0.5))
        panel.set_title(title, parse_math=False)
    return figure


def _spots(nodes: list[Node]) -> dict[Node, tuple[int, int]]:
    """The column and row of each node: just below its lowest input, and to the right of what is in that row already."""
    spots: dict[Node, tuple[int, int]] = {}
    next_free_column: dict[int, int] = {}
    for node in nodes:
        inputs = [spots[source] for source in node.inputs if source in spots]
        row = 1 + max((row for _, row in inputs), default=-1)
        column = max(min((column for column, _ in inputs), default=0), next_free_column.get(row, 0))
        spots[node], next_free_column[row] = (column, row), column + 1
    return spots
