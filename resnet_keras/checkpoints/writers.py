"""The libraries that write ResNet files, and the signs by which each is known. Data only."""

from dataclasses import dataclass

from resnet_keras.variants import VARIANTS


@dataclass(frozen=True)
class Writer:
    name: str
    naming: str
    signs: tuple[str, ...]  # layer names, or the signs in `recognise._signs`; all must be there
    variants: tuple[str, ...]  # the graphs that its files may have, the usual one first
    pixels: str
    detector: bool = False


# The first row that fits is taken.
WRITERS = (
    Writer("keras.applications", "keras.applications", (), ("keras-applications",), "caffe"),
    Writer("keras-hub", "keras-hub", (), ("torchvision",), "torch"),
    Writer("transformers", "transformers", (), ("torchvision",), "torch"),
    Writer("PyTorch", "torch", (), ("torchvision", "pytorch-frcnn"), "torch"),
    Writer("Mask R-CNN", "caffe", ("res2a_out",), ("mask-rcnn",), "rgb-minus-means", detector=True),
    Writer("Mask R-CNN", "caffe", ("fpn_c5p5",), ("mask-rcnn",), "rgb-minus-means", detector=True),
    Writer("bubbliiiing", "caffe", ("rpn_conv1", "classification"), ("mask-rcnn",), "caffe", detector=True),
    Writer("keras-frcnn", "caffe", ("rpn_conv1",), ("keras-frcnn",), "rgb-minus-bgr-means", detector=True),
    Writer("keras-resnet", "caffe", ("<no bias>", "pool1", "padding_conv1"), ("keras-resnet-0.1",), "caffe"),
    Writer("keras-resnet", "caffe", ("<no bias>", "pool1"), ("keras-resnet",), "caffe"),
    Writer("keras-resnet", "caffe", ("<no bias>", "<nested>"), ("keras-resnet", "keras-resnet-0.1"), "caffe"),
    Writer("an unknown library", "caffe", ("<no bias>",), tuple(VARIANTS), "caffe"),
    Writer("an unknown library", "caffe", ("<unnamed>",), tuple(VARIANTS), "caffe"),
    Writer("Keras 2.2 applications", "caffe", ("pool1_pad",), ("keras-2.2",), "caffe"),
    Writer("Keras applications", "caffe", ("<nested>", "<Keras 2.2 on>"), ("keras-2.2", "keras-frcnn"), "caffe"),
    Writer("Keras applications, up to 2.1", "caffe", (), ("keras-frcnn",), "caffe"),
)

# Patterns in the name of a weighted layer that give away a relative of ResNet.
RELATIVES = {
    r"preact|pre_activation|^post_bn|^stem\.conv$": "ResNet v2",
    r"^conv1\.\d|^conv[23]_conv$|downsample\.2$": "ResNet-D (a deep stem)",
    r"\.se\.|se_module": "SE-ResNet",
    r"^scale(_conv1|[2-5][a-z])": "a Caffe port with separate Scale layers",
    r"^conv\d_block\d+_\d_conv$(?<!_[0-3]_conv)|^pool\d_conv$": "DenseNet",
}
