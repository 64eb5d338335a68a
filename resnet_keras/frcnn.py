"""A stand-in for `keras_frcnn.resnet`: `from resnet_keras import frcnn as nn`.

The names, positional order, layer names and numbers are the original's. `Network` binds them to another ResNet.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import keras
from keras import layers

from resnet_keras.models import resnet
from resnet_keras.network import blocks
from resnet_keras.network.base import Tensor, avoid_xla
from resnet_keras.network.facts import Facts
from resnet_keras.network.normalization import FixedBatchNormalization
from resnet_keras.network.roi import SAMPLINGS, MergeRois, RoiPoolingConv, SplitRois
from resnet_keras.network.style import Size, Style
from resnet_keras.network.variants import DEPTHS, traits_of
from resnet_keras.utils.errors import WeightsError, one_of
from resnet_keras.utils.pixels import PIXELS
from resnet_keras.weights import download
from resnet_keras.weights.opening import open_weights
from resnet_keras.weights.preprocessing import Preprocessing
from resnet_keras.weights.presets import CLASSIC_FILE, best_preset, usual_pixels
from resnet_keras.weights.save import save_weights

__all__ = [
    "FixedBatchNormalization",
    "Network",
    "RoiPoolingConv",
    "classifier",
    "classifier_layers",
    "conv_block",
    "conv_block_td",
    "get_img_output_length",
    "get_weight_path",
    "identity_block",
    "identity_block_td",
    "nn_base",
    "rpn",
]

_SCRIPT_PIXELS = PIXELS["rgb-minus-bgr-means"]  # what keras-frcnn's data generator feeds


@dataclass(frozen=True)
class Network:
    """The functions of this module, for another ResNet than keras-frcnn's. Use the same one to train and to test.

    Attributes:
        variant: which library's ResNet, such as "torchvision" for its better ImageNet weights.
        depth: 18, 34, 50, 101 or 152. At 18 and 34 the feature map has 256 channels, not 1024.
        sampling: how RoIs are sampled: "tf1" or "tf2" as keras-frcnn did under that TensorFlow, or "align". With
            "crop_and_resize", the network takes the RoIs and the pixels of bubbliiiing's project.

    Example:
        >>> nn = rk.frcnn.Network(variant="torchvision", depth=18)
        >>> nn.nn_base(keras.Input((600, 800, 3))).shape
        (None, 38, 50, 256)
    """

    variant: str = "keras-frcnn"
    depth: int = 50
    sampling: str = "tf1"

    FixedBatchNormalization = FixedBatchNormalization
    RoiPoolingConv = RoiPoolingConv

    def __post_init__(self) -> None:
        if traits_of(self.variant).preactivation:
            raise ValueError(
                "keras-frcnn needs a feature map of stride 16 after stage 4, which ResNet v2 does not have"
            )
        one_of("depth", self.depth, DEPTHS)
        one_of("sampling", self.sampling, SAMPLINGS)

    def nn_base(self, input_tensor: Tensor | None = None, trainable: bool = False) -> Tensor:
        """The shared feature map: the stem and stages 2 to 4.

        Args:
            input_tensor: images as keras-frcnn feeds them, RGB minus (103.939, 116.779, 123.68), or with
                "crop_and_resize" BGR minus those. None: a new input.
            trainable: whether these stages learn.
        """
        x = keras.Input((None, None, 3)) if input_tensor is None else input_tensor
        pixels = _SCRIPT_PIXELS if self.variant == "keras-frcnn" else usual_pixels(self.variant)
        given = PIXELS["caffe"] if self.sampling == "crop_and_resize" else _SCRIPT_PIXELS
        if pixels != given:
            x = Preprocessing(pixels, given=asdict(given))(x)
        style, facts = Style(self.variant, "fixed", trainable), Facts(frcnn=True, pixels=pixels)
        x = blocks.stem_pool(blocks.stem_conv(x, style, DEPTHS[self.depth].width, facts), style)
        for number in (2, 3, 4):
            x = blocks.stage(x, number, self.depth, trainable, variant=self.variant)
        return x

    def rpn(self, base_layers: Tensor, num_anchors: int) -> list[Tensor]:
        """The region proposal network: `[scores, regressions, base_layers]`.

        Args:
            base_layers: the output of `nn_base`.
            num_anchors: the anchors at each cell.
        """
        conv = layers.Conv2D(
            512, 3, padding="same", activation="relu", kernel_initializer="random_normal", name="rpn_conv1"
        )
        x = avoid_xla(conv)(base_layers)
        output = partial(layers.Conv2D, kernel_size=1, dtype="float32")
        scores = output(num_anchors, activation="sigmoid", kernel_initializer="random_uniform", name="rpn_out_class")
        regressions = output(4 * num_anchors, kernel_initializer="zeros", name="rpn_out_regress")
        return [scores(x), regressions(x), base_layers]

    def classifier(
        self,
        base_layers: Tensor,
        input_rois: Tensor,
        num_rois: int | None,
        nb_classes: int = 21,
        trainable: bool = True,
        *,
        sampling: str | None = None,
    ) -> list[Tensor]:
        """The RoI head: `[classes, regressions]`, with background as the last class.

        Args:
            base_layers: the output of `nn_base`.
            input_rois: (batch, RoIs, 4), as x, y, w, h in cells, or for "crop_and_resize" y1, x1, y2, x2 in 0..1.
            num_rois: not used: any number of RoIs can be given at run time.
            nb_classes: the number of classes, background included.
            trainable: whether stage 5 learns.
            sampling: "tf1", "tf2", "align" or "crop_and_resize". None: this network's.
        """
        # Where stage 5 starts with strided 1x1 convs, it reads only every other point of the 14x14.
        step = 2 if traits_of(self.variant).stride_on == "1x1" and DEPTHS[self.depth].bottleneck else 1
        pool = RoiPoolingConv(14, num_rois, sampling or self.sampling, step=step, name="roi_pool")
        x = MergeRois(name="merge_rois")(pool([base_layers, input_rois]))
        x = blocks.stage(x, 5, self.depth, trainable, variant=self.variant, strides=2 // step)
        x = SplitRois(name="split_rois")([layers.GlobalAveragePooling2D(name="avg_pool")(x), input_rois])
        output = partial(layers.Dense, kernel_initializer="zeros", dtype="float32")
        return [
            output(nb_classes, activation="softmax", name=f"dense_class_{nb_classes}")(x),
            output(4 * (nb_classes - 1), name=f"dense_regress_{nb_classes}")(x),
        ]

    def classifier_layers(self, x: Tensor, input_shape: object = None, trainable: bool = False) -> Tensor:
        """Stage 5 and a 7x7 average, on (batch, RoIs, 14, 14, channels).

        Args:
            x: the output of `RoiPoolingConv`.
            input_shape: not used. The original needed it for Theano.
            trainable: whether stage 5 learns.
        """

        def head(crops: Tensor) -> Tensor:
            crops = blocks.stage(crops, 5, self.depth, trainable, variant=self.variant)
            return layers.AveragePooling2D(7, name="avg_pool")(crops)

        return _per_roi(x, "stage5", head)

    @property
    def conv_block(self) -> Callable[..., Tensor]:
        """`rk.conv_block` for this network's variant."""
        return partial(blocks.conv_block, variant=self.variant)

    @property
    def identity_block(self) -> Callable[..., Tensor]:
        """`rk.identity_block` for this network's variant."""
        return partial(blocks.identity_block, variant=self.variant)

    def conv_block_td(
        self,
        input_tensor: Tensor,
        kernel_size: int,
        filters: Sequence[int],
        stage: int,
        block: str,
        input_shape: object = None,
        strides: Size = (2, 2),
        trainable: bool = True,
    ) -> Tensor:
        """`conv_block` on each RoI.

        Args:
            input_tensor: (batch, RoIs, height, width, channels).
            kernel_size: that of the middle conv, usually 3.
            filters: the widths of the convs.
            stage: the stage's number, for the layer names.
            block: the block's letter, for the layer names.
            input_shape: not used. The original needed it for Theano.
            strides: 2 halves the resolution, and 1 keeps it.
            trainable: whether the block's weights learn.
        """
        arguments = (kernel_size, filters, stage, block, strides, trainable)
        return _per_roi(input_tensor, f"res{stage}{block}", lambda x: self.conv_block(x, *arguments))

    def identity_block_td(
        self,
        input_tensor: Tensor,
        kernel_size: int,
        filters: Sequence[int],
        stage: int,
        block: str,
        trainable: bool = True,
    ) -> Tensor:
        """`identity_block` on each RoI.

        Args:
            input_tensor: (batch, RoIs, height, width, channels).
            kernel_size: that of the middle conv, usually 3.
            filters: the widths of the convs.
            stage: the stage's number, for the layer names.
            block: the block's letter, for the layer names.
            trainable: whether the block's weights learn.
        """
        arguments = (kernel_size, filters, stage, block, trainable)
        return _per_roi(input_tensor, f"res{stage}{block}", lambda x: self.identity_block(x, *arguments))

    def get_img_output_length(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of `nn_base`'s output.

        Args:
            width: that of the image, in pixels.
            height: that of the image, in pixels.
        """
        traits = traits_of(self.variant)
        return traits.feature_length(width, 16), traits.feature_length(height, 16)

    def get_weight_path(self) -> str:
        """The path of ImageNet weights for this network, in an h5 that Keras loads by name. Downloads if need be."""
        for folder in (Path(), Path("weights"), download.keras_home() / "models"):
            for suffix in ("", "_notop"):
                path = folder / CLASSIC_FILE.format(depth=self.depth, suffix=suffix)
                if path.is_file() and self._loads_by_name(path):
                    return str(path)
        preset = best_preset(self.variant, self.depth)
        if self.variant == "keras-frcnn":
            return str(download.fetch(preset))
        path = download.cache_folder() / f"{preset}.by_name.h5"
        if not (path.is_file() and self._loads_by_name(path)):
            save_weights(resnet(weights=preset), path)
        return str(path)

    def _loads_by_name(self, path: Path) -> bool:
        """Whether Keras's own loader fills this network from a file. Its name is no proof: Keras has reused it."""
        try:
            with open_weights(path) as file:
                as_stored = file.naming == "caffe" and not file.contents.has_converted_kernels
                return as_stored and file.depth == self.depth and self.variant in file.variants
        except WeightsError:
            return False


def _per_roi(x: Tensor, name: str, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function on batches of images to (batch, RoIs, ...), by treating each RoI as an image."""
    merged = MergeRois(name=f"{name}_merge")(x)
    return SplitRois(name=f"{name}_split")([function(merged), x])


_classic = Network()
nn_base, rpn, classifier = _classic.nn_base, _classic.rpn, _classic.classifier
classifier_layers = _classic.classifier_layers
conv_block, identity_block = blocks.conv_block, blocks.identity_block
conv_block_td, identity_block_td = _classic.conv_block_td, _classic.identity_block_td
get_img_output_length, get_weight_path = _classic.get_img_output_length, _classic.get_weight_path
