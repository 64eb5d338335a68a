"""The preprocessing layer as users meet it: chosen by naming the weights that it is for."""

from dataclasses import asdict
from typing import Any

from resnet_keras.network.base import serializable
from resnet_keras.network.preprocessing import PixelNormalization
from resnet_keras.network.variants import VARIANTS
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.pixels import NAMED_PIXELS, PIXELS, Pixels
from resnet_keras.weights.opening import open_weights
from resnet_keras.weights.presets import PRESETS, usual_pixels


@serializable
class Preprocessing(PixelNormalization):
    """A layer that takes RGB in 0..255, and gives what `weights` were trained on.

    `load_weights` switches it to the pixels of whichever weights it loads. Gray input comes out as three channels.

    Args:
        weights: "imagenet", a preset, a variant (for its ImageNet weights), the path of a weight file, or
            the pixels by name: "caffe", "torch", "0..1", "-1..1" or "0..255".
        given: the normalisation that the input has already had, which is undone first. It is a dict of `bgr`,
            `mean` and `std`.
        **kwargs: those of any Keras layer, such as `name`.

    Example:
        >>> black = np.zeros((1, 1, 1, 3), "uint8")
        >>> np.asarray(rk.Preprocessing("keras-frcnn")(black)).ravel().round().tolist()
        [-104.0, -117.0, -124.0]
    """

    def __init__(
        self,
        weights: PathLike | Pixels | dict[str, Any] = "imagenet",
        given: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_pixels_of(weights), Pixels(**given) if given else None, **kwargs)

    def get_config(self) -> dict[str, Any]:
        given = asdict(self.given) if self.given else None
        return super().get_config() | {"weights": asdict(self.pixels), "given": given}


def _pixels_of(weights: PathLike | Pixels | dict[str, Any]) -> Pixels:
    if isinstance(weights, Pixels):
        return weights
    if isinstance(weights, dict):
        return Pixels(**weights)
    if weights in PRESETS:
        return PRESETS[str(weights)].pixels
    if weights == "imagenet":
        return usual_pixels("torchvision")
    if weights in NAMED_PIXELS:
        return PIXELS[str(weights)]
    if weights in VARIANTS:
        return usual_pixels(str(weights))
    with open_weights(weights) as file:
        if file.pixels is None:
            raise WeightsError(f"it does not tell how its images were preprocessed: pass one of {NAMED_PIXELS}")
        return file.pixels
