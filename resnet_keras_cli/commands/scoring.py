"""evaluate, for a classifier or a detector."""

import json
from collections.abc import Collection
from typing import Any

import resnet_keras as rk
from resnet_keras import detection
from resnet_keras.utils import hardware
from resnet_keras.utils.files import as_path
from resnet_keras_cli.commands.boxes import first_split
from resnet_keras_cli.commands.detector_files import is_detector, take_settings
from resnet_keras_cli.commands.output import say
from resnet_keras_cli.commands.targets import check_target, writing

_FOR_A_NETWORK = ("depth", "variant", "part", "pixels", "output_stride", "pooling", "classifier_activation")
_PICTURES = {True: ("worst.png",), False: ("confusion.png", "mistakes.png")}  # by whether it is a detector


def evaluate(
    model: str, data: str, split: str | None = None, as_json: bool = False, draw: str | None = None, **options: Any
) -> None:
    settings = take_settings(options)
    finds_boxes = bool(settings) or is_detector(model, options)
    pictures = [as_path(draw) / name for name in _PICTURES[finds_boxes]] if draw else []
    for path in pictures:
        check_target(path)
    if finds_boxes:
        scores, figures, plots = _of_detector(model, settings, data, split, options)
    else:
        scores, figures, plots = _of_classifier(model, data, split, options)
    say(f"Ran on {hardware.describe()}")
    print(json.dumps(figures) if as_json else scores)
    for path, plot in zip(pictures, plots, strict=False):
        with writing(path) as scratch:
            plot().savefig(scratch)
        say(f"Wrote {path}")


def _refuse(options: dict[str, Any], names: Collection[str], kind: str) -> None:
    if flags := [f"--{name.replace('_', '-')}" for name in names if name in options]:
        raise ValueError(f"this is a {kind}: leave out {' and '.join(flags)}")


def _of_classifier(model: str, data: str, split: str | None, options: dict[str, Any]) -> tuple[Any, Any, Any]:
    """The scores, the same for JSON, and the functions that draw them."""
    _refuse(options, ["batch_size"], "classifier")
    network = {name: options.pop(name) for name in _FOR_A_NETWORK if name in options}
    scores = rk.evaluate(rk.resnet(weights=model, include_top=True, **network), data, split, **options)
    precision, recall = scores.precision, scores.recall
    figures = {
        "accuracy": scores.accuracy,
        "classes": {name: {"precision": precision[name], "recall": recall[name]} for name in scores.classes},
        "confusion": scores.confusion.tolist(),
        "mistakes": [mistake._asdict() | {"image": str(mistake.image)} for mistake in scores.mistakes],
    }
    return scores, figures, (scores.plot_confusion, scores.plot_mistakes)


def _of_detector(
    model: str, settings: dict[str, Any], data: str, split: str | None, options: dict[str, Any]
) -> tuple[Any, Any, Any]:
    """Likewise."""
    _refuse(options, [*_FOR_A_NETWORK, "classes"], "detector")
    detector = detection.load(model, **settings)
    annotations = (not split and first_split(data, ("test", "val"))) or detection.read_annotations(data, split)
    scores = detection.evaluate(detector, annotations, **options)
    say(annotations)
    by_class = {
        "AP50": scores.ap50_by_class,
        "AP": scores.ap_by_class,
        "precision": scores.precision_by_class,
        "recall": scores.recall_by_class,
    }
    figures = dict(zip(by_class, (scores.ap50, scores.ap, scores.precision, scores.recall), strict=True)) | {
        "threshold": scores.threshold,
        "classes": {name: {key: by_class[key][name] for key in by_class} for name in scores.ap_by_class},
        "worst": [
            {"image": str(one.image.path), "wrong": len(one.wrong), "missed": len(one.missed)} for one in scores.worst
        ],
    }
    return scores, figures, (scores.plot_worst,)
