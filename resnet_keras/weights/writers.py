"""The libraries that write ResNet files, and the signs by which each is known. Data only."""

from dataclasses import dataclass

from resnet_keras.network.layer_names import PREACTIVATION
from resnet_keras.network.variants import VARIANTS

_ANY_V1 = tuple(name for name, traits in VARIANTS.items() if not traits.preactivation)


@dataclass(frozen=True)
class Writer:
    """A library, and what we assume of a file that it wrote where that file does not say.

    Attributes:
        name: for messages.
        naming: its layer names, as a key of `NAMINGS`.
        signs: what a file must all show to be this library's. Each is a layer's name, or one of the habits in angle
            brackets that `WeightFile` looks for.
        variants: the graphs that its files may have, the usual one first.
        pixels: its preprocessing, as a key of `PIXELS`.
        detector: whether its files hold a detector.
    """

    name: str
    naming: str
    signs: tuple[str, ...]
    variants: tuple[str, ...]
    pixels: str
    detector: bool = False


# The first row that fits is taken.
WRITERS = (
    Writer("keras.applications", "keras.applications", (), ("keras-applications",), "caffe"),
    Writer("keras.applications", PREACTIVATION, (), ("keras-v2",), "-1..1"),
    Writer("detectron2", "detectron2", (), ("detectron2", "torchvision"), "detectron2"),
    Writer("keras-hub", "keras-hub", (), ("torchvision",), "torch"),
    Writer("transformers", "transformers", (), ("torchvision",), "torch"),
    Writer("PyTorch", "torch", (), ("torchvision", "pytorch-frcnn", "detectron2"), "torch"),
    Writer("Mask R-CNN", "caffe", ("res2a_out",), ("mask-rcnn",), "rgb-minus-means", detector=True),
    Writer("Mask R-CNN", "caffe", ("fpn_c5p5",), ("mask-rcnn",), "rgb-minus-means", detector=True),
    Writer("bubbliiiing", "caffe", ("rpn_conv1", "classification"), ("mask-rcnn",), "caffe", detector=True),
    Writer("keras-frcnn", "caffe", ("rpn_conv1",), ("keras-frcnn",), "rgb-minus-bgr-means", detector=True),
    Writer("keras-resnet", "caffe", ("<no bias>", "pool1", "padding_conv1"), ("keras-resnet-0.1",), "caffe"),
    Writer("keras-resnet", "caffe", ("<no bias>", "pool1"), ("keras-resnet",), "caffe"),
    Writer("keras-resnet", "caffe", ("<no bias>", "<nested>"), ("keras-resnet", "keras-resnet-0.1"), "caffe"),
    Writer("an unknown library", "caffe", ("<no bias>",), _ANY_V1, "caffe"),
    Writer("an unknown library", "caffe", ("<unnamed>",), _ANY_V1, "caffe"),
    Writer("Keras 2.2 applications", "caffe", ("pool1_pad",), ("keras-2.2",), "caffe"),
    Writer("Keras applications", "caffe", ("<nested>", "<Keras 2.2 on>"), ("keras-2.2", "keras-frcnn"), "caffe"),
    Writer("Keras applications, up to 2.1", "caffe", (), ("keras-frcnn",), "caffe"),
)
