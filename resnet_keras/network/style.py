"""The convs and normalisations that blocks are made of, with the settings and the random start that a variant needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from keras import initializers, layers

from resnet_keras.network.base import Tensor
from resnet_keras.network.normalization import FixedBatchNormalization
from resnet_keras.network.variants import Traits, traits_of
from resnet_keras.utils.errors import one_of

Size = int | Sequence[int]  # one number for both axes, or (rows, columns)

# Each branch starts this small, so that a deep network with random weights is close to the identity and can learn.
BRANCH_GAIN = 0.1


@dataclass(frozen=True)
class Style:
    """What all the layers of a block have in common. The fields are the blocks' arguments of the same names."""

    variant: str
    norm: str
    trainable: bool

    def __post_init__(self) -> None:
        one_of("norm", self.norm, ("fixed", "batch"))

    @property
    def traits(self) -> Traits:
        return traits_of(self.variant)

    def conv_norm(
        self,
        x: Tensor,
        label: str,
        filters: int,
        size: Size,
        strides: Size = 1,
        dilation: int = 1,
        ends_branch: bool = False,
    ) -> Tensor:
        """A conv named `res<label>`, then its batch normalisation named `bn<label>`."""
        size, strides, padding = _pair(size), _pair(strides), "same"
        if size == (1, 1):
            dilation = 1
        elif strides != (1, 1):
            # With a stride, "same" would pad an even side at one end only. Published ResNets pad both.
            x = layers.ZeroPadding2D([side // 2 for side in size], name=f"res{label}_pad")(x)
            padding = "valid"
        gain = BRANCH_GAIN if ends_branch else 1.0
        x = self.conv(x, f"res{label}", filters, size, strides, padding, dilation, gain)
        return self.normalize(x, f"bn{label}", gain)

    def conv(
        self,
        x: Tensor,
        name: str,
        filters: int,
        size: Size,
        strides: Size,
        padding: str,
        dilation: int = 1,
        gain: float = 1.0,
        use_bias: bool = True,
    ) -> Tensor:
        """A conv with He's random start. `gain` scales that start, unless the gamma of a norm after it can."""
        variance = 2 * gain**2 if self.norm == "fixed" or self.traits.preactivation else 2
        return layers.Conv2D(
            filters,
            size,
            strides,
            padding,
            dilation_rate=dilation,
            use_bias=use_bias and self.traits.conv_bias,
            kernel_initializer=initializers.VarianceScaling(variance, distribution="uniform"),
            trainable=self.trainable,
            name=name,
        )(x)

    def normalize(self, x: Tensor, name: str, gain: float = 1.0, input_spread: float = 1.0) -> Tensor:
        """Batch normalisation. Until weights are loaded, it divides by `input_spread`, its input's expected scale."""
        settings: dict[str, Any] = {
            "epsilon": self.traits.epsilon,
            "moving_variance_initializer": "ones" if input_spread == 1 else initializers.Constant(input_spread**2),
            "trainable": self.trainable,
            "name": name,
        }
        if self.norm == "fixed":  # A small gamma that is fixed would stay small for ever, so the conv has the gain.
            return FixedBatchNormalization(**settings)(x)
        return layers.BatchNormalization(momentum=0.9, gamma_initializer=initializers.Constant(gain), **settings)(x)


def relu(x: Tensor, after: str) -> Tensor:
    """A ReLU that is named for the layer that it comes `after`."""
    return layers.Activation("relu", name=f"{after}_relu")(x)


def _pair(size: Size) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)
