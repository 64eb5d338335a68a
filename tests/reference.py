"""ResNet in float64 NumPy, which shares no code with the package."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# stride on the 3x3, epsilon, the stem pool's padding, the stem conv's padding
GRAPHS = {
    "torchvision": (True, 1e-5, 1, 3),
    "pytorch-frcnn": (False, 1e-5, "ceil", 3),
    "detectron2": (False, 1e-5, 1, 3),
    "keras-applications": (False, 1.001e-5, 1, 3),
    "keras-2.2": (False, 1e-3, 1, 3),
    "keras-frcnn": (False, 1e-3, 0, 3),
    "mask-rcnn": (False, 1e-3, "same", 3),
    "keras-resnet": (False, 1e-5, "same", "same"),
    "keras-resnet-0.1": (False, 1e-5, "same", 3),
}


def windows(x, size, stride, padding, fill):
    def amounts(n):
        if padding == "same":
            total = max((-(-n // stride) - 1) * stride + size - n, 0)
            return total // 2, total - total // 2
        return (0, -(n - size) % stride) if padding == "ceil" else (padding, padding)

    x = np.pad(x, [(0, 0), amounts(x.shape[1]), amounts(x.shape[2]), (0, 0)], constant_values=fill)
    return sliding_window_view(x, (size, size), axis=(1, 2))[:, ::stride, ::stride]


def forward(weights, x, variant):
    """The output of stage 5, given {Caffe layer name: arrays}."""
    stride_on_3x3, epsilon, pool_padding, stem_padding = GRAPHS[variant]

    def unit(x, conv, norm, stride=1, padding=None):
        kernel, *bias = weights[conv]
        gamma, beta, mean, variance = weights[norm]
        patches = windows(x, len(kernel), stride, len(kernel) // 2 if padding is None else padding, 0)
        y = np.einsum("nhwcij,ijco->nhwo", patches, kernel, optimize=True) + sum(bias)
        return (y - mean) / np.sqrt(variance + epsilon) * gamma + beta

    x = np.maximum(unit(x.astype(np.float64), "conv1", "bn_conv1", 2, stem_padding), 0)
    x = windows(x, 3, 2, pool_padding, -np.inf).max(axis=(-1, -2))
    for block in sorted({name[3:5] for name in weights if name.startswith("res")}):
        stride = 2 if block[1] == "a" and block[0] != "2" else 1
        letters = [letter for letter in "abc" if f"res{block}_branch2{letter}" in weights]
        strided, y = "b" if stride_on_3x3 and len(letters) == 3 else "a", x
        for letter in letters:
            y = unit(y, f"res{block}_branch2{letter}", f"bn{block}_branch2{letter}", stride if letter == strided else 1)
            y = y if letter == letters[-1] else np.maximum(y, 0)
        if f"res{block}_branch1" in weights:
            x = unit(x, f"res{block}_branch1", f"bn{block}_branch1", stride)
        x = np.maximum(x + y, 0)
    return x


def weights_of(model):
    return {layer.name: layer.get_weights() for layer in model.layers if layer.weights}
