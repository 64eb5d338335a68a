"""What an export consists of, in any format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from resnet_keras.fast.frozen import Servable

Runner = Callable[..., dict[str, np.ndarray]]  # runs a written file on its inputs, in their order


@dataclass(frozen=True)
class Plan:
    """A model that is ready to be written.

    Attributes:
        servable: the function that the file computes.
        metadata: what its user needs to know, as plain values: "classes" and "resize", where there are any.
        find_fault: tries the written file, and says in what it differs from the model, or gives None.
        nest: turns the named outputs into what a SavedModel's `serve` returns.
    """

    servable: Servable
    metadata: dict[str, Any]
    find_fault: Callable[[Runner], str | None]
    nest: Callable[[dict[str, Any]], Any] = dict
