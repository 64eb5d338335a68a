"""What describes a detector: the settings that are stored with it, and the weights that its backbone starts from."""

from dataclasses import dataclass
from typing import Any

from resnet_keras.detection.anchors import Shapes
from resnet_keras.graph.front import front_of
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.network.layer_names import Position, depth_of
from resnet_keras.network.variants import DEPTHS
from resnet_keras.utils.files import PathLike

# A config of format 1 lacks these settings, and stands for a detector without the parts that they add.
SETTINGS_OF_FORMAT_1: dict[str, Any] = {
    "layer_norm": False,
    "second_head": False,
    "weigh_scores": False,
    "merge_boxes": False,
}


@dataclass(frozen=True)
class Settings:
    """The arguments that rebuild a detector. They are its config in a `.keras` file."""

    classes: list[str]
    anchors: Shapes
    size: int
    channels: int
    depth: int | None
    variant: str
    trainable: list[int]
    most_objects: int
    layer_norm: bool
    second_head: bool
    weigh_scores: bool
    merge_boxes: bool


def check_backbone(graph: ModelGraph) -> None:
    """A detector's settings rebuild only the usual backbones, and its boxes need an image that keeps its size."""
    *_, first_width = graph.layers[graph.positions[Position(2, 0, 1, False)]].kernel.shape
    if graph.is_preactivation or first_width != DEPTHS[depth_of(graph.positions) or 50].width:
        raise ValueError("the detector's backbone cannot be ResNet v2 or Wide ResNet")
    if layers := front_of(graph).layers:
        raise ValueError(
            f"the weights' model has {layers[0].name} in front of its stem, which a detector cannot have: load them "
            "into a plain backbone with rk.load_weights, and save that with rk.save_weights"
        )


def backbone_weights(weights: PathLike | None, depth: int | None, variant: str | None) -> PathLike | None:
    """What "auto" stands for at this depth and variant. Any other weights are returned as they are."""
    if weights != "auto":
        return weights
    return "resnet50.detr_coco" if depth in (None, 50) and variant in (None, "torchvision") else "imagenet"
