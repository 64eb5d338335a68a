"""A compact Faster R-CNN on the backbone."""

from resnet_keras.detection.data.annotations import read_annotations
from resnet_keras.detection.data.dataset import AnnotatedImage, Annotations
from resnet_keras.detection.evaluation import evaluate
from resnet_keras.detection.fitting import coverage, fit_to
from resnet_keras.detection.loading import load
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.results import Detection, Detections, draw_boxes
from resnet_keras.detection.scores import Scores
from resnet_keras.detection.training.recipe import train
from resnet_keras.utils.errors import AnnotationError

__all__ = [
    "AnnotatedImage",
    "AnnotationError",
    "Annotations",
    "Detection",
    "Detections",
    "FasterRCNN",
    "Scores",
    "coverage",
    "draw_boxes",
    "evaluate",
    "fit_to",
    "load",
    "read_annotations",
    "train",
]
