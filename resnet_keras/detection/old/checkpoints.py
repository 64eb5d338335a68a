"""From a checkpoint and the settings beside it to a detector."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from resnet_keras.detection.old import configs
from resnet_keras.detection.old.model import OldDetector
from resnet_keras.detection.old.projects import Choices
from resnet_keras.graph.model_graph import ModelGraph
from resnet_keras.utils.errors import WeightsError, one_of
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.pixels import PIXELS, Pixels
from resnet_keras.utils.tables import abridged
from resnet_keras.weights.formats.contents import reading
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.load import fill

SAMPLINGS_IN_CELLS = ("tf1", "tf2", "align")
_TITLES = {
    "keras-frcnn": "keras-frcnn (kbardool's, you359's, or another fork)",
    "bubbliiiing": "bubbliiiing's faster-rcnn",
}


class Checkpoint:
    """An open weight file with the layers of keras-frcnn's detector. Any other is refused by name.

    Attributes:
        file: the weight file.
        project: a key of `PROJECTS`.
        classes: how many its head has, without background.
        anchors: how many there are at each cell.
    """

    def __init__(self, file: WeightFile) -> None:
        if obstacle := obstacle_in(file):
            raise WeightsError(obstacle)
        self.file, self.project = file, _project_of(file)
        self.classes = file.contents.layers[_class_layers(file)[0]][0].shape[-1] - 1
        self.anchors = file.contents.layers["rpn_out_class"][0].shape[-1]

    def configs(self) -> list[Path]:
        """The files beside it that may hold its settings."""
        return configs.configs_beside(self.file.path, self.project, self.classes)

    def detector(
        self, config: PathLike | None, sampling: str | None, anchor_sizes: Sequence[float] | None
    ) -> OldDetector:
        """The whole detector. The arguments are those of `load`."""
        file = self.file
        if file.facts.detector:
            refuse_stated_settings(config, sampling, anchor_sizes)
            with reading():
                model = OldDetector.from_config(file.facts.detector)
        else:
            choices = self._choices(self._only_config() if config is None else as_path(config), anchor_sizes)
            network = (file.variants[0], int(file.depth or 0), self._sampling(sampling))
            model = OldDetector(self.project, asdict(choices), *network, asdict(self._pixels(choices)))
        report = fill(ModelGraph(model.network), file, stated_sampling=True)
        if report.left or report.unused:
            raise WeightsError(f"its layers are not those of {self.project}: {abridged(report.left + report.unused)}")
        model.restore_pixels()
        return model

    def _only_config(self) -> Path:
        found = self.configs()
        if len(found) == 1:
            return found[0]
        needed = "config.pickle of its training" if self.project == "keras-frcnn" else "list of its classes"
        problem = f"{' and '.join(path.name for path in found)} could each be that" if found else "none lies beside it"
        raise WeightsError(f"this checkpoint needs the {needed}, and {problem}. Name it with config= or --config")

    def _choices(self, config: Path, anchor_sizes: Sequence[float] | None) -> Choices:
        if not config.is_file():
            raise FileNotFoundError(f"there is no config file at {config}")
        if anchor_sizes is not None and self.project == "keras-frcnn":
            raise ValueError(f"{config} has the anchors: leave out anchor_sizes")
        try:
            if self.project == "keras-frcnn":
                choices = configs.read_pickle(config)
            else:
                choices = configs.read_class_list(config, self.classes, anchor_sizes)
        except WeightsError as error:
            raise WeightsError(f"cannot use {config}: {error}") from error
        if (len(choices.classes), len(choices.anchors)) != (self.classes, self.anchors):
            raise WeightsError(
                f"it has {self.classes} classes and {self.anchors} anchors, and {config} stands for "
                f"{len(choices.classes)} and {len(choices.anchors)}. Name its own with config= or --config"
            )
        return choices

    def _sampling(self, stated: str | None) -> str:
        """A Keras version is only a sign of the sampling, so the user may overrule it. A record is more than that."""
        recorded = self.file.facts.sampling or (self.project == "bubbliiiing" and self.file.sampling)
        if stated and recorded and stated != recorded:
            raise WeightsError(f"its head was trained on RoIs sampled as {recorded!r}: leave out sampling")
        if stated and not recorded:
            return one_of("sampling", stated, SAMPLINGS_IN_CELLS)
        if not self.file.sampling:
            raise WeightsError(
                f"Keras {self.file.contents.keras_version} ran on TensorFlow 1 and 2, which sample RoIs differently. "
                'Say which trained it, with sampling="tf1" or "tf2", or --sampling'
            )
        return self.file.sampling

    def _pixels(self, choices: Choices) -> Pixels:
        """What reached the stem. `frcnn.Network` may have turned the script's pixels into those of its weights."""
        if (fed := self.file.pixels) is None:
            raise WeightsError("it does not tell how its images were preprocessed")
        if self.project == "bubbliiiing":
            return fed
        order = slice(None, None, -1 if fed.bgr else 1)
        usual_mean, run_mean = np.array(PIXELS["rgb-minus-bgr-means"].mean)[order], np.array(choices.mean)[order]
        mean = run_mean + choices.deviation * (np.array(fed.mean) - usual_mean)
        return replace(fed, mean=tuple(mean), std=tuple(choices.deviation * np.array(fed.std)))


def refuse_stated_settings(*settings: object) -> None:
    if any(setting is not None for setting in settings):
        raise WeightsError("it holds its own settings: leave out config, sampling and anchor_sizes")


def project_title(file: WeightFile) -> str | None:
    """Which project wrote a file, for people. None if it is not one of this family."""
    if "rpn_conv1" not in file.others:
        return None
    return "kentaroy47's frcnn-from-scratch-with-keras" if _has_dense_head(file) else _TITLES[_project_of(file)]


def obstacle_in(file: WeightFile) -> str | None:
    """Why a file cannot become a detector, whatever its settings are. None if it can."""
    backbone_alone = "Its backbone opens with rk.resnet, and converts with resnet-keras convert"
    if not file.is_detector:
        return "it holds a ResNet, not a detector"
    if "rpn_conv1" not in file.others or "rpn_out_class" not in file.others:
        return f"it holds a detector of {file.writer}, whose heads we cannot run. {backbone_alone}"
    if _has_dense_head(file):
        return f"it has the dense head of {project_title(file)}, which we cannot run. {backbone_alone}"
    if len(_class_layers(file)) != 1:
        return f"it holds a proposal network without the head that names objects. {backbone_alone}"
    if file.contents.has_converted_kernels:
        return f"it was trained on Theano, where keras-frcnn had another head. {backbone_alone}"
    if not (file.variants and file.depth):
        return "its backbone is none of the ResNets that we can build"
    return None


def _project_of(file: WeightFile) -> str:
    return "bubbliiiing" if "bubbliiiing" in file.writer or file.sampling == "crop_and_resize" else "keras-frcnn"


def _class_layers(file: WeightFile) -> list[str]:
    return [name for name in file.others if name.startswith("dense_class_")]


def _has_dense_head(file: WeightFile) -> bool:
    return bool(_class_layers(file)) and max(file.backbone).stage < 5
