"""Tiny checkpoints and configs, as the old projects write them."""

import pickle
import sys
import types
from unittest import mock

from tests.frcnn_models import detector
from tests.helpers import randomise

CLASSES = ["pear", "apple", "plum"]
CONFIG = {
    "network": "resnet50",
    "im_size": 120,
    "anchor_box_scales": [32, 48, 80],
    "anchor_box_ratios": [[1, 1], [0.7, 1.4], (2, 1)],
    "img_channel_mean": [100.0, 120.0, 90.0],
    "img_scaling_factor": 2.0,
    "rpn_stride": 16,
    "std_scaling": 3.0,
    "classifier_regr_std": [8.0, 6.0, 4.0, 5.0],
    "class_mapping": {"apple": 1, "pear": 0, "plum": 2, "bg": 3},
}


def pickled(protocol=3, **changes):
    """The bytes of a config.pickle. A change to None leaves that setting out."""
    module = types.ModuleType("keras_frcnn.config")
    module.Config = type("Config", (), {"__module__": module.__name__})
    config = module.Config()
    vars(config).update({name: value for name, value in (CONFIG | changes).items() if value is not None})
    with mock.patch.dict(sys.modules, {"keras_frcnn": types.ModuleType("keras_frcnn"), module.__name__: module}):
        return pickle.dumps(config, protocol)


def trained(nn):
    """Random weights, with outputs that neither saturate nor tie, and a background that wins only now and then."""
    model = randomise(detector(nn))
    stem = model.get_layer("conv1")
    stem.kernel.assign(stem.kernel / 20)
    head = model.get_layer("dense_class_4")
    head.kernel.assign((head.kernel - head.kernel.numpy().mean(axis=0)) * 4)
    return model
