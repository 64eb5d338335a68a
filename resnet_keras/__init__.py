"""ResNet for Keras 3: blocks, whole networks, and a loader for the weight files that people have."""

from resnet_keras import applications, detection, frcnn, plots
from resnet_keras.exporting import export
from resnet_keras.fast import Predictor, optimize
from resnet_keras.graph.stages import set_trainable, split, stages, summary
from resnet_keras.inference import Prediction, classify, embed
from resnet_keras.judging.evaluating import evaluate
from resnet_keras.judging.gradcam import activation_map
from resnet_keras.judging.scores import ClassifierScores
from resnet_keras.models import ResNet18, ResNet34, ResNet50, ResNet101, ResNet152, resnet
from resnet_keras.network.blocks import conv_block, identity_block, stage, stem
from resnet_keras.network.normalization import FixedBatchNormalization
from resnet_keras.training.finetuning import finetune
from resnet_keras.utils.bundled import SAMPLE_PHOTO
from resnet_keras.utils.errors import ImageError, WeightsError
from resnet_keras.utils.images import list_images
from resnet_keras.weights.load import load_weights
from resnet_keras.weights.preprocessing import Preprocessing
from resnet_keras.weights.report import LoadReport
from resnet_keras.weights.save import save_weights

__all__ = [
    "SAMPLE_PHOTO",
    "ClassifierScores",
    "FixedBatchNormalization",
    "ImageError",
    "LoadReport",
    "Prediction",
    "Predictor",
    "Preprocessing",
    "ResNet18",
    "ResNet34",
    "ResNet50",
    "ResNet101",
    "ResNet152",
    "WeightsError",
    "activation_map",
    "applications",
    "classify",
    "conv_block",
    "detection",
    "embed",
    "evaluate",
    "export",
    "finetune",
    "frcnn",
    "identity_block",
    "list_images",
    "load_weights",
    "optimize",
    "plots",
    "resnet",
    "save_weights",
    "set_trainable",
    "split",
    "stage",
    "stages",
    "stem",
    "summary",
]
