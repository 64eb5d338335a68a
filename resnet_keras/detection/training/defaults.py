"""What a detector's training uses where the caller has not chosen."""

from dataclasses import dataclass, field, replace
from typing import Any

from resnet_keras.detection.settings import SETTINGS_OF_FORMAT_1
from resnet_keras.detection.training.pacing import LARGEST_SMALL_SIZE
from resnet_keras.training.run import BEGAN_BY_THE_CLOCK, read_record
from resnet_keras.utils import hardware
from resnet_keras.utils.files import PathLike


@dataclass(frozen=True)
class Defaults:
    on_each_device: int | None  # the images in a step. None: as suits a CPU at their size
    learning_rate: float
    backbone_share: float  # of the learning rate
    beta_2: float = 0.99  # Adam's usual memory of a thousand steps is as long as a whole run on a CPU.
    weights: str = "auto"
    epochs: int | None = None
    size: int | None = None
    held_out: float = 0.1
    began_by_the_clock: bool = False  # Such a run keeps its crops and its held-out images when it gets more epochs.
    parts: dict[str, Any] = field(default_factory=dict)  # arguments of `FasterRCNN`

    def batch_size(self, size: int, devices: int) -> int:
        """A CPU takes small images in fours, or else a step would spend more time on the weights than on them."""
        return devices * (self.on_each_device or (4 if size <= LARGEST_SMALL_SIZE else 2))


def defaults_for(out: PathLike) -> Defaults:
    """Those for the devices. A folder of format 1 keeps the network and the schedule that its checkpoint is for."""
    usual = Defaults(8, 1e-3, 1 / 10) if hardware.gpus() else Defaults(None, 4e-4, 1 / 4)
    version, recorded = read_record(out) or (None, {})
    if version != 1:
        return replace(usual, began_by_the_clock=BEGAN_BY_THE_CLOCK in recorded or recorded.get("epochs", 0) is None)
    return Defaults(
        on_each_device=2,
        learning_rate=2e-4,
        backbone_share=1.0,
        beta_2=0.999,
        weights="imagenet",
        epochs=recorded.get("epochs"),
        size=recorded.get("size"),
        held_out=0.0,
        parts=SETTINGS_OF_FORMAT_1,
    )
