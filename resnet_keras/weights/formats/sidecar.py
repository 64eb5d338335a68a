"""The config.json that timm, transformers and keras-hub put beside their weights."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from resnet_keras.network.facts import Facts
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import PIXELS, Pixels
from resnet_keras.weights.formats.contents import parse_json, within_limit


def facts_beside(path: Path, naming: str) -> Facts:
    """What the config says, if it comes from the library whose layer names the weights have."""
    reader = {"torch": _timm, "transformers": _transformers, "keras-hub": _keras_hub}.get(naming)
    config = _json(path.with_name("config.json")) if reader else {}
    return reader(config, path) if reader and config else Facts()


def _json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    within_limit(path.stat().st_size, "bytes of JSON")
    try:
        config = parse_json(path.read_bytes())
    except ValueError as error:
        raise WeightsError(f"the {path.name} beside it is not JSON: {error}") from error
    return config if isinstance(config, dict) else {}


def _pixels(mean: Any, std: Any, **resizing: Any) -> Pixels:
    """PyTorch's usual pixels, with whatever a config states in their place. It gives mean and std on 0..1."""
    stated = {key: value for key, value in resizing.items() if value}
    for key, values in (("mean", mean), ("std", std)):
        if values:
            stated[key] = [round(255 * value, 6) for value in values]
    return replace(PIXELS["torch"], **stated)


def _timm(config: dict[str, Any], path: Path) -> Facts:
    if "architecture" not in config:
        return Facts()
    if not re.fullmatch(r"(tv_|gluon_)?resnet\d+(_v1b)?", config["architecture"]):
        raise WeightsError(f"the config.json beside it says {config['architecture']}, which we cannot run")
    data = config.get("pretrained_cfg", config)
    pixels = _pixels(
        data.get("mean"),
        data.get("std"),
        size=data.get("input_size", [None])[-1],
        crop=data.get("crop_pct"),
        interpolation=data.get("interpolation"),
    )
    return Facts(variant="torchvision", pixels=pixels, label_names=config.get("label_names"))


def _transformers(config: dict[str, Any], path: Path) -> Facts:
    usual = {"downsample_in_bottleneck": False, "downsample_in_first_stage": False, "hidden_act": "relu"}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise WeightsError(f"the config.json beside it sets {key} to {config[key]}, which we cannot run")
    data = _json(path.with_name("preprocessor_config.json"))
    size = data.get("size")
    pixels = _pixels(
        data.get("image_mean"),
        data.get("image_std"),
        size=size.get("shortest_edge") if isinstance(size, dict) else size,
        crop=data.get("crop_pct"),
        interpolation="bilinear" if data.get("resample") == 2 else "bicubic",
    )
    labels = config.get("id2label", {})
    return Facts(pixels=pixels, label_names=[labels[key] for key in sorted(labels, key=int)])


def _keras_hub(config: dict[str, Any], path: Path) -> Facts:
    backbone, usual_strides = config.get("config", {}), [1, 2, 2, 2]
    is_vd = backbone.get("block_type", "").endswith("_vd")
    if is_vd or backbone.get("stackwise_num_strides", usual_strides) != usual_strides:
        raise WeightsError("the config.json beside it describes ResNet-vd or unusual strides, which we cannot run")
    return Facts()
