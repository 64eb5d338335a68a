"""The JSON files that timm, transformers and keras-hub put beside their weights."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from resnet_keras.graph.colour_steps import ColourStep
from resnet_keras.network.facts import Facts
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import PIXELS, Pixels
from resnet_keras.weights.formats.contents import parse_json, within_limit

NAMES = ("config.json", "preprocessor_config.json", "image_converter.json", "task.json")
# The weights' shapes show these arguments of timm's, or they matter only in training.
_HARMLESS_TIMM_ARGUMENT = re.compile(r"num_classes|in_chans|drop\w*_rate|zero_init_last|layers|base_width")
_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_ACTIVATIONS_OF_PROBLEMS = {
    "single_label_classification": "softmax",
    "multi_label_classification": "sigmoid",
    "regression": "linear",
}


def facts_beside(path: Path, naming: str) -> Facts:
    """What the config says, if it comes from the library whose layer names the weights have."""
    reader = {"torch": _timm, "transformers": _transformers, "keras-hub": _keras_hub}.get(naming)
    config = _json(path.with_name("config.json")) if reader else {}
    return reader(config, path) if reader and config else Facts()


def facts_in_timm_arguments(arguments: dict[str, Any]) -> Facts:
    """What the arguments of timm's training script say. Those that were not given are None."""
    data = {key: arguments.get(key) for key in ("mean", "std", "input_size", "crop_pct", "interpolation")}
    if side := arguments.get("img_size"):
        data["input_size"] = [3, side, side]
    config = {"global_pool": arguments.get("gp"), "model_args": arguments.get("model_kwargs"), "pretrained_cfg": data}
    return _timm(config | {"architecture": str(arguments["model"]).partition(".")[0]})


def _json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    within_limit(path.stat().st_size, "bytes of JSON")
    try:
        config = parse_json(path.read_bytes())
    except ValueError as error:
        raise WeightsError(f"the {path.name} beside it is not JSON: {error}") from error
    return config if isinstance(config, dict) else {}


def _refuse(key: str, value: Any) -> WeightsError:
    return WeightsError(f"its config sets {key} to {value!r:.60}, which we cannot run")


def _pixels(mean: Any, std: Any, scale: float = 255, **resizing: Any) -> Pixels:
    """PyTorch's usual pixels, with whatever a config states in their place. Its mean and std are over `scale`."""
    stated = {key: value for key, value in resizing.items() if value}
    for key, values in (("mean", mean), ("std", std)):
        if values is not None:
            values = [values] if isinstance(values, int | float) else list(values)
            stated[key] = [round(scale * value, 6) for value in values] * (3 if len(values) == 1 else 1)
    return replace(PIXELS["torch"], **stated)


def _labels(names: Any) -> list[str] | None:
    """A list, or a dict from each index to its name, or from each name to its index."""
    if not isinstance(names, dict):
        return names
    if all(isinstance(index, int) for index in names.values()):
        names = {str(index): name for name, index in names.items()}
    if names.keys() != set(map(str, range(len(names)))):
        raise WeightsError("the labels in its config are not numbered from 0 without a gap")
    return [names[str(index)] for index in range(len(names))]


def _timm(config: dict[str, Any], path: Path | None = None) -> Facts:
    if "architecture" not in config:
        return Facts()
    if not re.fullmatch(r"(tv_|gluon_)?resnet\d+(_v1b)?|wide_resnet\d+_2", config["architecture"]):
        raise _refuse("architecture", config["architecture"])
    arguments = dict(config.get("model_args") or {})
    pooling = arguments.pop("global_pool", None) or config.get("global_pool") or "avg"
    output_stride = arguments.pop("output_stride", 32)
    for key, value in arguments.items():
        if not _HARMLESS_TIMM_ARGUMENT.fullmatch(key) and (key, value) != ("act_layer", "relu"):
            raise _refuse(key, value)

    data = config.get("pretrained_cfg", config)
    if (crop_mode := data.get("crop_mode") or "center") not in ("center", "squash"):
        raise _refuse("crop_mode", crop_mode)
    pixels = _pixels(
        data.get("mean"),
        data.get("std"),
        size=(data.get("input_size") or [])[-2:],
        crop=data.get("crop_pct"),
        interpolation=data.get("interpolation"),
        squash=crop_mode == "squash",
    )
    return Facts(
        variant="torchvision",
        pixels=pixels if any(data.get(key) for key in ("mean", "input_size", "crop_pct")) else None,
        output_stride=output_stride,
        pooling=pooling.removeprefix("fast").lstrip("_") or "avg",
        label_names=_labels(config.get("label_names", config.get("labels"))),
    )


def _transformers(config: dict[str, Any], path: Path) -> Facts:
    usual = {"downsample_in_bottleneck": False, "downsample_in_first_stage": False, "hidden_act": "relu"}
    for key, value in usual.items():
        if config.get(key, value) != value:
            raise _refuse(key, config[key])
    processor = _json(path.with_name("preprocessor_config.json"))
    return Facts(
        variant="torchvision",
        pixels=_pixels_of_processor(processor) if processor else None,
        output_stride=32,
        pooling="avg",
        activation=_ACTIVATIONS_OF_PROBLEMS.get(config.get("problem_type", "")),
        label_names=_labels(config.get("id2label")),
    )


def _pixels_of_processor(processor: dict[str, Any]) -> Pixels:
    """transformers' ResNets use ConvNeXt's image processor, which crops below 384 pixels and stretches from there."""
    size, crop = processor.get("size") or 224, processor.get("crop_pct") or 0.875
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    squash = isinstance(size, tuple) or size >= 384
    if processor.get("do_center_crop"):
        raise _refuse("do_center_crop", True)
    if (resample := processor.get("resample", 3)) not in _PILLOW_FILTERS:
        raise _refuse("resample", resample)
    normalizes = processor.get("do_normalize", True)
    return _pixels(
        processor.get("image_mean", 0.5) if normalizes else 0,
        processor.get("image_std", 0.5) if normalizes else 1,
        scale=1 / processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1,
        size=size,
        crop=1 if squash else crop,
        interpolation=_PILLOW_FILTERS[resample],
        squash=squash,
    )


def _keras_hub(config: dict[str, Any], path: Path) -> Facts:
    backbone, usual_strides = config.get("config", {}), [1, 2, 2, 2]
    if backbone.get("block_type", "").endswith("_vd"):
        raise _refuse("block_type", backbone["block_type"])
    if backbone.get("stackwise_num_strides", usual_strides) != usual_strides:
        raise _refuse("stackwise_num_strides", backbone["stackwise_num_strides"])
    task = _json(path.with_name("task.json")).get("config")
    converter = _json(path.with_name("image_converter.json")).get("config")
    return Facts(
        variant="torchvision",
        pixels=_pixels_of_converter(converter) if converter else None,
        output_stride=32,
        pooling=task.get("pooling", "avg") if task else None,
        activation=(task.get("activation") or "linear") if task else None,
    )


def _pixels_of_converter(converter: dict[str, Any]) -> Pixels:
    for key in ("pad_to_aspect_ratio", "mean", "variance"):
        if converter.get(key):
            raise _refuse(key, converter[key])
    scale, offset = converter.get("scale"), converter.get("offset")
    if not (colours := ColourStep.of(1 if scale is None else scale, offset or 0).pixels()):
        raise _refuse("scale", scale)
    return replace(
        colours,
        size=converter.get("image_size") or 224,
        crop=1,
        interpolation=converter.get("interpolation", "bilinear"),
        squash=not converter.get("crop_to_aspect_ratio", True),
    )
