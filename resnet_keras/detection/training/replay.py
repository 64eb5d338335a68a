"""Training the new layers alone, several times on each batch of the backbone's maps, which are the costly part."""

import threading
from typing import Any

import numpy as np
from keras import ops

from resnet_keras.detection import canvas, network
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.fast.frozen import FrozenModel
from resnet_keras.fast.programs import Input, Program
from resnet_keras.fast.rewrite import rewrite
from resnet_keras.network.base import Tensor
from resnet_keras.training.batches import WHOLE, Steps
from resnet_keras.training.steps import Figures

USES = 4  # how often a batch is trained on, on average
MOST_BYTES = 2 * 2**30


class Replay(Steps):
    """Batches with the backbone's maps in the place of the images. Of each `USES` steps, the first brings a new one.

    The others repeat a recent one, out of as many as fit in `MOST_BYTES`. Which one is a function of the step, so a
    resumed run, which computes the maps again, gets the same. Each epoch's batches come last first, since a phase that
    follows starts with the first, and may have no time for all.

    Args:
        model: the detector. Its backbone must not change while this is used.
        batches: those with images.
        precision: of the backbone. Its maps are kept in bfloat16.
    """

    def __init__(self, model: FasterRCNN, batches: Steps, precision: str) -> None:
        super().__init__(batches.size, batches.per_epoch)
        backbone, new_layers = network.halves(model.pyramid)
        frozen = FrozenModel(backbone, precision)

        def maps_of(images: Tensor, extents: Tensor) -> list[Tensor]:
            with frozen.scope():
                return [ops.cast(one, "bfloat16") for one in canvas.run_within(frozen.model, images, extents)]

        self._model, self._batches, self._new_layers = model, batches, rewrite(new_layers, precision)
        self._backbone = Program(maps_of, [Input((None, None, None, 3), "uint8"), Input((None, 2), "int32")], xla=False)
        self._kept: dict[int, Any] = {}
        self._lock = threading.Lock()
        # Batches differ in size, so the largest of the first few stands for all.
        self._capacity = max(MOST_BYTES // max(_bytes_of(self._batch(number)) for number in range(USES)), 1)

    def at(self, step: int, part: slice = WHOLE) -> Any:
        newest, use = divmod(step, USES)
        oldest = max(newest - self._capacity + 1, 0)
        return self._batch(int(np.random.default_rng(step).integers(oldest, newest + 1)) if use else newest)

    def _batch(self, number: int) -> Any:
        with self._lock:
            if number not in self._kept:
                epoch, place = divmod(number, self.per_epoch)
                inputs, truth = self._batches.at((epoch + 1) * self.per_epoch - 1 - place)
                maps = self._backbone(inputs["image"], inputs["extent"])
                self._kept[number] = {"maps": maps, "extent": inputs["extent"]}, truth
            batch = self._kept[number]
            while sum(map(_bytes_of, self._kept.values())) > MOST_BYTES:
                del self._kept[min(self._kept)]
            return batch

    def figures(self, inputs: dict[str, Any], truth: dict[str, Tensor]) -> Figures:
        """The detector's losses on one of these batches."""
        return self._model.losses_of(inputs, truth, self._new_layers(inputs["maps"]))


def _bytes_of(batch: Any) -> int:
    inputs, _ = batch
    return sum(one.nbytes for one in inputs["maps"])
