"""A stand-in for `keras_frcnn.resnet`: `from resnet_keras import frcnn as nn`.

The names, positional order, layer names and numbers are the original's. `Network` binds them to another ResNet.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import keras
from keras import layers

from resnet_keras import blocks
from resnet_keras.checkpoints import download, open_checkpoint
from resnet_keras.errors import WeightsError, one_of
from resnet_keras.layers import FixedBatchNormalization, Preprocessing, Tensor, avoid_xla
from resnet_keras.models import resnet
from resnet_keras.presets import CLASSIC_FILE, best_preset, usual_pixels
from resnet_keras.roi import SAMPLINGS, MergeRois, RoiPoolingConv, SplitRois
from resnet_keras.saving import save_weights
from resnet_keras.variants import DEPTHS, PIXELS, traits_of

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

_FED = PIXELS["rgb-minus-bgr-means"]  # by keras-frcnn's generator


@dataclass(frozen=True)
class Network:
    """The functions of this module, for one variant, depth and way of sampling RoIs ("tf1", "tf2" or "align")."""

    variant: str = "keras-frcnn"
    depth: int = 50
    sampling: str = "tf1"

    FixedBatchNormalization = FixedBatchNormalization
    RoiPoolingConv = RoiPoolingConv

    def __post_init__(self) -> None:
        traits_of(self.variant)
        one_of("depth", self.depth, DEPTHS)
        one_of("sampling", self.sampling, SAMPLINGS)

    def nn_base(self, input_tensor: Tensor | None = None, trainable: bool = False) -> Tensor:
        """The stem and stages 2 to 4, on RGB minus (103.939, 116.779, 123.68)."""
        x = keras.Input((None, None, 3)) if input_tensor is None else input_tensor
        pixels = _FED if self.variant == "keras-frcnn" else usual_pixels(self.variant)
        if pixels != _FED:
            x = Preprocessing(pixels, given=asdict(_FED))(x)
        note = {"frcnn": True, "pixels": asdict(pixels)}
        x = blocks.stem(x, trainable, variant=self.variant, filters=DEPTHS[self.depth].width, note=note)
        for number in (2, 3, 4):
            x = blocks.stage(x, number, self.depth, trainable, variant=self.variant)
        return x

    def rpn(self, base_layers: Tensor, num_anchors: int) -> list[Tensor]:
        """The region proposal network: `[scores, regressions, base_layers]`."""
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
        """The RoI head: `[classes, regressions]`, with background as the last class. `trainable` is for stage 5."""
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
        """Stage 5 and a 7x7 average, on (batch, RoIs, 14, 14, channels)."""

        def head(crops: Tensor) -> Tensor:
            crops = blocks.stage(crops, 5, self.depth, trainable, variant=self.variant)
            return layers.AveragePooling2D(7, name="avg_pool")(crops)

        return _per_roi(x, "stage5", head)

    @property
    def conv_block(self) -> Callable[..., Tensor]:
        return partial(blocks.conv_block, variant=self.variant)

    @property
    def identity_block(self) -> Callable[..., Tensor]:
        return partial(blocks.identity_block, variant=self.variant)

    def conv_block_td(
        self,
        input_tensor: Tensor,
        kernel_size: int,
        filters: Sequence[int],
        stage: int,
        block: str,
        input_shape: object = None,
        strides: blocks.Size = (2, 2),
        trainable: bool = True,
    ) -> Tensor:
        """`conv_block` on (batch, RoIs, height, width, channels)."""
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
        """`identity_block` on (batch, RoIs, height, width, channels)."""
        arguments = (kernel_size, filters, stage, block, trainable)
        return _per_roi(input_tensor, f"res{stage}{block}", lambda x: self.identity_block(x, *arguments))

    def get_img_output_length(self, width: int, height: int) -> tuple[int, int]:
        """The width and height of `nn_base`'s output."""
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
        """Keras has published other networks, with other layer names, under the same file name."""
        try:
            with open_checkpoint(path) as file:
                as_stored = file.naming == "caffe" and not file.contents.notes.get("kernels_converted")
                return as_stored and file.depth == self.depth and self.variant in file.variants
        except WeightsError:
            return False


def _per_roi(x: Tensor, name: str, function: Callable[[Tensor], Tensor]) -> Tensor:
    return SplitRois(name=f"{name}_split")([function(MergeRois(name=f"{name}_merge")(x)), x])


_classic = Network()
nn_base, rpn, classifier = _classic.nn_base, _classic.rpn, _classic.classifier
classifier_layers = _classic.classifier_layers
conv_block, identity_block = blocks.conv_block, blocks.identity_block
conv_block_td, identity_block_td = _classic.conv_block_td, _classic.identity_block_td
get_img_output_length, get_weight_path = _classic.get_img_output_length, _classic.get_weight_path
