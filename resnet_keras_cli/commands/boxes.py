"""train and detect."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import resnet_keras as rk
from resnet_keras import detection
from resnet_keras.utils.errors import NoSuchSplitError
from resnet_keras.utils.files import as_path, is_same
from resnet_keras.utils.images import Source
from resnet_keras.utils.splits import split_kind
from resnet_keras.utils.tables import Table
from resnet_keras_cli.commands.detector_files import take_settings
from resnet_keras_cli.commands.output import for_each
from resnet_keras_cli.commands.targets import check_target, is_signed, writing


def first_split(data: str, names: tuple[str, ...]) -> detection.Annotations | None:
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
    validation: detection.Annotations | float | None = None,
    **options: Any,
) -> None:
    training = detection.read_annotations(data, split)
    if val_split or val_data:
        if validation is not None:
            raise ValueError(
                "--validation holds out a share of the training images: leave it out, or name no other data"
            )
        validation = detection.read_annotations(val_data or data, val_split)
    elif validation is None and split_kind(training.split or "") == "train":
        validation = first_split(data, ("val",))
    detection.train(training, out, validation, **options)


def _plan_drawings(sources: list[Source], folder: str) -> dict[str, Path]:
    """A file in `folder` for each image. All are checked before any is written."""
    images = [Path(str(source)) for source in dict.fromkeys(sources)]
    # An image that is a link counts as being both in its own folder and in that of its target.
    homes = {image.parent for image in images} | {image.resolve().parent for image in images}
    if any(is_same(home, folder) for home in homes):
        raise ValueError(f"--draw {folder} would write among the images themselves: choose another folder")

    # Names are compared without case, as some file systems do.
    stems = {image.stem.casefold() for image in images}
    seen: Counter[str] = Counter()
    drawings = {}
    for image in images:
        key, name = image.stem.casefold(), image.stem
        seen[key] += 1
        if seen[key] > 1:
            while f"{key}_{seen[key]}" in stems:
                seen[key] += 1
            name = f"{name}_{seen[key]}"
        drawings[str(image)] = as_path(folder) / f"{name}.jpg"
        check_target(drawings[str(image)])
    return drawings


def _is_drawing_in(folder: str, image: Path) -> bool:
    return is_same(image.parent, folder) and is_signed(image)


def detect(model: str, images: list[str], draw: str | None = None, as_json: bool = False, **options: Any) -> int:
    sources = rk.list_images(images)
    if draw and not any(is_same(draw, image) for image in images):
        # Earlier drawings may lie below a folder that is searched.
        sources = [path for path in sources if str(path) in images or not _is_drawing_in(draw, Path(str(path)))]
    drawings = _plan_drawings(sources, draw) if draw else {}

    def show(image: str, found: detection.Detections) -> None:
        if as_json:
            line = {"image": image, "detections": [item._asdict() for item in found]}
            print(json.dumps(line if found else line | {"best_score": found.best_score}))
        else:
            rows = [(f"{item.score:6.2f}", item.label, " ".join(f"{v:.0f}" for v in item.box)) for item in found]
            print(Table(rows, title=image if rows else f"{image}: nothing found (best score {found.best_score:.2f})"))
        if draw:
            with writing(drawings[image]) as scratch:
                found.draw().save(scratch, quality=90)

    detector = detection.load(model, **take_settings(options))
    return for_each(sources, detector.each_detection(sources, **options), show)
