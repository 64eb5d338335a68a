"""What inspect, convert and export do with a file that holds a detector."""

from contextlib import AbstractContextManager
from typing import Any

import resnet_keras as rk
from resnet_keras.detection.loading import holds_detector
from resnet_keras.detection.old.checkpoints import Checkpoint, obstacle_in, project_title
from resnet_keras.detection.old.configs import USUAL_NAMES
from resnet_keras.detection.old.model import OldDetector
from resnet_keras.utils.tables import abridged
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras_cli.commands.output import say
from resnet_keras_cli.commands.targets import writing

_OLD_SETTINGS = ("config", "sampling", "anchor_sizes")


def take_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Take the options that describe an old detector out of a command's."""
    return {name: options.pop(name) for name in _OLD_SETTINGS if name in options}


def opened(weights: str, stated: dict[str, Any]) -> AbstractContextManager[WeightFile]:
    return open_weights(resolve(weights, stated.get("variant"), stated.get("depth")), stated.get("part"))


def is_detector(weights: str, stated: dict[str, Any]) -> bool:
    if holds_detector(weights):
        return True
    with opened(weights, stated) as file:
        return file.is_detector


def detector_facts(file: WeightFile) -> tuple[dict[str, Any], str | None, bool]:
    """Rows for `inspect`, the call that opens the whole detector, and whether that call needs nothing more."""
    facts: dict[str, Any] = {"project": project_title(file)}
    if holds_detector(file.path) or file.facts.detector:
        detector = rk.detection.load(file.path)
        facts |= {"classes": detector.classes, "image size": f"short side {detector.size}", "settings": "in the file"}
        return facts, f"rk.detection.load({file.source!r})", True
    if obstacle := obstacle_in(file):
        return facts | {"detector": obstacle if file.is_detector else None}, None, False

    checkpoint = Checkpoint(file)
    found = checkpoint.configs()
    config = str(found[0]) if len(found) == 1 else f"PATH/TO/{USUAL_NAMES[checkpoint.project]}"
    arguments = [repr(file.source), f"config={config!r}"]
    facts["detector"] = f"{checkpoint.classes} classes, {checkpoint.anchors} anchors"
    facts["settings"] = " or ".join(map(str, found)) or "not beside it"
    if checkpoint.project == "bubbliiiing":
        facts["anchor sizes"] = "not recorded: 128, 256 and 512, unless you state anchor_sizes"
    if not file.sampling:
        facts["RoI sampling"] = "not recorded: tf1 or tf2, as the TensorFlow that trained it"
        arguments.append("sampling='tf1 OR tf2'")
    return facts, f"rk.detection.load({', '.join(arguments)})", len(found) == 1 and bool(file.sampling)


def has_settings_at_hand(file: WeightFile) -> bool:
    """Whether this is an old detector with its settings, in the file or beside it."""
    if file.facts.detector or holds_detector(file.path, OldDetector):
        return True
    return not obstacle_in(file) and bool(Checkpoint(file).configs())


def convert_detector(source: str, target: str, settings: dict[str, Any]) -> None:
    detector = rk.detection.load(source, **settings)
    with writing(target, [source]) as scratch:
        detector.save(scratch)
    say(f"Wrote {target}, with the whole detector and its settings. Open it with rk.detection.load({target!r})")


def export_detector(source: str, target: str, settings: dict[str, Any]) -> None:
    detector = rk.detection.load(source, **settings)
    with writing(target, [source]) as scratch:
        rk.export(detector, scratch)
    say(f"Wrote {target}, and checked that it gives the boxes of detect")
    say(
        f"It takes one image of any size, as pixels in 0..255, and scales it to a short side of {detector.size}. "
        f"It gives boxes in the image's own pixels, scores, and labels that index {abridged(detector.classes)}."
    )
