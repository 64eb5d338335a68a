"""train, detect and evaluate."""

import json
from pathlib import Path
from typing import Any

import resnet_keras as rk
from resnet_keras import detection, devices
from resnet_keras.errors import NoSuchSplitError, optional_import
from resnet_keras.files import atomic
from resnet_keras.tables import Table
from resnet_keras_cli.commands.output import for_each, say

_VALIDATION = ("val", "valid", "validation")


def _first_split(data: str, names: tuple[str, ...]) -> detection.Annotations | None:
    for name in names:
        try:
            return detection.read_annotations(data, name)
        except NoSuchSplitError:
            continue
    return None


def train(
    data: str,
    out: str,
    split: str | None = None,
    val_split: str | None = None,
    val_data: str | None = None,
    **options: Any,
) -> None:
    training, validation = detection.read_annotations(data, split), None
    if val_split or val_data:
        validation = detection.read_annotations(val_data or data, val_split)
    elif training.split == "train":
        try:
            optional_import("pycocotools", "detection")
            validation = _first_split(data, _VALIDATION)
        except ImportError as error:
            say(f"Not validating: {error}")
    detection.train(training, out, validation, **options)


def detect(model: str, images: list[str], draw: str | None = None, as_json: bool = False, **options: Any) -> int:
    sources = rk.list_images(images)
    drawn: set[str] = set()
    if draw and any(Path(str(source)).resolve().parent == Path(draw).resolve() for source in sources):
        raise ValueError(f"--draw {draw} would write among the images themselves: choose another folder")

    def show(image: str, found: detection.Detections) -> None:
        if as_json:
            line = {"image": image, "detections": [item._asdict() for item in found]}
            print(json.dumps(line if found else line | {"best_score": found.best_score}))
        else:
            rows = [(f"{item.score:6.2f}", item.label, " ".join(f"{v:.0f}" for v in item.box)) for item in found]
            print(Table(rows, title=image if rows else f"{image}: nothing found (best score {found.best_score:.2f})"))
        if draw:
            name = Path(image).stem
            name = f"{name}_{len(drawn)}" if name in drawn else name  # two folders may hold the same name
            drawn.add(name)
            with atomic(Path(draw, f"{name}.jpg")) as scratch:
                found.draw().save(scratch, quality=90)

    return for_each(sources, detection.load(model).each_detection(sources, **options), show)


def evaluate(model: str, data: str, split: str | None = None, as_json: bool = False, **options: Any) -> None:
    detector = detection.load(model)
    annotations = (not split and _first_split(data, ("test", *_VALIDATION))) or detection.read_annotations(data, split)
    scores = detection.evaluate(detector, annotations, **options)
    say(f"{annotations}\nRan on {devices.describe()}")
    if as_json:
        classes = {name: {"AP50": ap50, "AP": scores.ap_by_class[name]} for name, ap50 in scores.ap50_by_class.items()}
        print(json.dumps({"AP50": scores.ap50, "AP": scores.ap, "classes": classes}))
    else:
        print(scores)
