"""The convs and normalisations that blocks are made of, with the settings and the random start that a variant needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from keras import initializers, layers

from resnet_keras.network.base import Tensor
from resnet_keras.network.layer_names import keras_name
from resnet_keras.network.normalization import FixedBatchNormalization
from resnet_keras.network.prefixes import checked_prefix, with_prefix
from resnet_keras.network.variants import Traits, traits_of
from resnet_keras.utils.errors import one_of

Size = int | Sequence[int]  # one number for both axes, or (rows, columns)
BeforeAdd = Callable[[Tensor], Tensor]

# Each branch starts this small, so that a deep network with random weights is close to the identity and can learn.
BRANCH_GAIN = 0.1


@dataclass(frozen=True)
class Style:
    """What all the layers of a block have in common. The fields are the blocks' arguments of the same names."""

    variant: str
    norm: str
    trainable: bool
    prefix: str = ""
    like_keras: bool = False

    def __post_init__(self) -> None:
        one_of("norm", self.norm, ("fixed", "batch"))
        object.__setattr__(self, "prefix", checked_prefix(self.prefix))

    @property
    def traits(self) -> Traits:
        return traits_of(self.variant)

    def name(self, usual: str) -> str:
        """What this style calls a layer. The other methods take the usual name, and pass it through here."""
        return with_prefix(keras_name(usual) if self.like_keras else usual, self.prefix)

    def pad(self, x: Tensor, name: str, padding: Any) -> Tensor:
        return layers.ZeroPadding2D(padding, name=self.name(name))(x)

    def relu(self, x: Tensor, after: str) -> Tensor:
        """A ReLU that is named for the layer that it comes `after`."""
        return layers.Activation("relu", name=self.name(f"{after}_relu"))(x)

    def add(self, branch: Tensor, shortcut: Tensor, name: str, before_add: BeforeAdd | None) -> Tensor:
        """The sum that ends a block."""
        if before_add:
            shape, branch = branch.shape, before_add(branch)
            if getattr(branch, "shape", None) != shape:
                raise ValueError(f"before_add must give a tensor of the shape that it got, {shape}, not {branch}")
        # The order of these two decides where a model lists the shortcut's layers, which stored weights rely on.
        is_shortcut_first = self.like_keras or self.traits.preactivation
        return layers.Add(name=self.name(name))([shortcut, branch] if is_shortcut_first else [branch, shortcut])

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
            dilation, padding = 1, "valid" if self.like_keras else padding  # Both paddings do the same here.
        elif strides != (1, 1):
            # With a stride, "same" would pad an even side at one end only. Published ResNets pad both.
            x = self.pad(x, f"res{label}_pad", [side // 2 for side in size])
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
        start = "glorot_uniform" if self.like_keras else initializers.VarianceScaling(variance, distribution="uniform")
        return layers.Conv2D(
            filters,
            size,
            strides,
            padding,
            dilation_rate=dilation,
            use_bias=use_bias and self.traits.conv_bias,
            kernel_initializer=start,
            trainable=self.trainable,
            name=self.name(name),
        )(x)

    def normalize(self, x: Tensor, name: str, gain: float = 1.0, input_spread: float = 1.0) -> Tensor:
        """Batch normalisation. Until weights are loaded, it divides by `input_spread`, its input's expected scale."""
        settings: dict[str, Any] = {
            "epsilon": self.traits.epsilon,
            "moving_variance_initializer": "ones" if input_spread == 1 else initializers.Constant(input_spread**2),
            "trainable": self.trainable,
            "name": self.name(name),
        }
        if self.norm == "fixed":  # A small gamma that is fixed would stay small for ever, so the conv has the gain.
            return FixedBatchNormalization(**settings)(x)
        if self.like_keras:
            return layers.BatchNormalization(axis=3, **settings | {"moving_variance_initializer": "ones"})(x)
        return layers.BatchNormalization(momentum=0.9, gamma_initializer=initializers.Constant(gain), **settings)(x)


def _pair(size: Size) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else tuple(size)
