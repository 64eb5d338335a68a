"""Making the plain layers that a file describes, within the limits that hold for its tensors."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from resnet_keras.graph.ending import Ending
from resnet_keras.network.base import Tensor
from resnet_keras.network.plain_layers import GLOBAL_POOLS, WEIGHTED, PlainLayer, is_pool_and_dense, pooling_of
from resnet_keras.network.prefixes import NAME_IN_A_RESNET, with_prefix
from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats.contents import within_limit
from resnet_keras.weights.identify import WeightFile


class Rebuilder:
    """Applies plain layers to tensors, under names that one flat model can hold.

    Attributes:
        sources: for each weighted layer that it has made, the name that the file has for it.
    """

    def __init__(self, file: WeightFile | None, prefix: str = "") -> None:
        self.sources: dict[str, str] = {}
        self._file, self._prefix = file, prefix
        self._names: set[str] = set()

    def front(self, x: Tensor, layers: Sequence[PlainLayer]) -> Tensor:
        for layer in layers:
            x = self._apply(x, layer, layer.name)
        return x

    def top(self, x: Tensor, ending: Ending, is_new: bool) -> Tensor:
        """The usual top always has the same names, such as `avg_pool` and `fc1000`. Any other keeps the file's."""
        layers, last = ending.layers, ending.layers[-1]
        usual_names = {kind: f"{pooling_of(layers)}_pool" for kind in GLOBAL_POOLS.values()}
        usual_names["Dense"] = f"fc{ending.last_dense.settings['units']}"
        for layer in layers:
            name = usual_names.get(layer.kind, layer.name) if is_pool_and_dense(layers) else layer.name
            if layer.kind == "Dense" and not is_new:
                self._check_inputs(x, layer)
            # A softmax needs float32, even under mixed precision.
            is_output = layer is last and layer.kind == "Dense"
            x = self._apply(
                x, layer, name, **{"activation": ending.activation, "dtype": "float32"} if is_output else {}
            )
        if is_new:
            self.sources.clear()
        if last.kind == "Dense" or ending.activation in ("linear", None):
            return x
        name = with_prefix(self._unused("scores"), self._prefix)
        return keras.layers.Activation(ending.activation, dtype="float32", name=name)(x)

    def _check_inputs(self, x: Tensor, dense: PlainLayer) -> None:
        inputs = self._file.contents.layers[dense.name][0].shape[0] if self._file else x.shape[-1]
        if x.shape[-1] != inputs:
            raise WeightsError(
                f"its {dense.name} reads {inputs} features, and would get {x.shape[-1] or 'any number'}: "
                "its top needs the input_shape and the output_stride that it was trained with"
            )

    def _apply(self, x: Tensor, layer: PlainLayer, name: str, **settings: Any) -> Tensor:
        name = self._unused(name)
        try:
            x = layer.build(with_prefix(name, self._prefix), **settings)(x)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            if settings:  # The activation is the caller's, so the file is not to blame.
                raise
            raise WeightsError(f"its {layer.name} cannot be rebuilt: {str(error).strip().splitlines()[0]}") from error
        within_limit(math.prod(side or 1 for side in x.shape), "values in one tensor")
        if layer.kind in WEIGHTED:
            self.sources[name] = layer.name
        return x

    def _unused(self, name: str) -> str:
        name = name.replace("/", "_")
        name = f"own_{name}" if NAME_IN_A_RESNET.match(name) else name  # Only a nested model could reuse those.
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name
