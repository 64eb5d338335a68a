"""The config that mmdetection and its siblings keep in a checkpoint. It is Python source, and is parsed, never run."""

import ast
from collections.abc import Iterator
from typing import Any

from resnet_keras.network.facts import IRREGULAR, Facts
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import Pixels
from resnet_keras.weights.formats.contents import within_limit

_VARIANTS = {"pytorch": "torchvision", "caffe": "detectron2"}
_USUAL_SPACING = {"strides": (1, 2, 2, 2), "dilations": (1, 1, 1, 1)}
_NOT_PLAIN = object()


def facts_in_config(source: str) -> Facts:
    within_limit(len(source), "bytes of Python source")
    try:
        dicts = list(_dicts(ast.parse(source)))
    except SyntaxError:  # It is then a note in some other language, and the facts are asked for.
        return Facts()
    backbone = next((found for found in dicts if "depth" in found and "Res" in str(found.get("type"))), None)
    if backbone is None:
        return Facts()
    if backbone["type"] not in ("ResNet", "mmdet.ResNet", "mmcls.ResNet", "mmpretrain.ResNet"):
        raise WeightsError(f"its config says {backbone['type']}, which we cannot run")
    is_usual = all(
        tuple(backbone.get(key, usual)) == usual[: backbone.get("num_stages", 4)]
        for key, usual in _USUAL_SPACING.items()
        if key in backbone
    )
    pixels = {_pixels(found) for found in dicts if isinstance(found.get("mean"), list | tuple) and "std" in found}
    return Facts(
        variant=_VARIANTS[backbone.get("style", "pytorch")],
        output_stride=32 if is_usual else IRREGULAR,
        pixels=pixels.pop() if len(pixels) == 1 else None,
    )


def _pixels(settings: dict[str, Any]) -> Pixels:
    """These libraries read images as BGR. The older key turns them into RGB by default, and the newer does not."""
    is_rgb = settings.get("to_rgb", settings.get("bgr_to_rgb", settings.get("type") == "Normalize"))
    return Pixels(not is_rgb, settings["mean"], settings["std"], interpolation="bilinear")


def _dicts(tree: ast.AST) -> Iterator[dict[str, Any]]:
    """The keywords of each `dict(...)` in the source."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "dict":
            yield {keyword.arg: _value(keyword.value) for keyword in node.keywords if keyword.arg}


def _value(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return _NOT_PLAIN
