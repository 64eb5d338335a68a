"""Running the phases of a detector's training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from resnet_keras.detection import network
from resnet_keras.detection.model import FasterRCNN
from resnet_keras.detection.training.pacing import Schedules, what_is_left
from resnet_keras.detection.training.replay import Replay
from resnet_keras.training.batches import Batches
from resnet_keras.training.best import BestEpoch
from resnet_keras.training.driver import fit
from resnet_keras.training.run import Run
from resnet_keras.training.schedule import Schedule
from resnet_keras.training.steps import Figures, Task


@dataclass(frozen=True)
class Phases:
    """First the new layers learn alone, and then the backbone's trainable stages with them.

    Attributes:
        run: holds their checkpoints.
        model: the detector.
        batches: its training data.
        backbone_share: the backbone's share of the learning rate.
        beta_2: Adam's.
        precision: of the wide layers.
        xla: whether XLA compiles the step.
    """

    run: Run
    model: FasterRCNN
    batches: Batches
    backbone_share: float
    beta_2: float
    precision: str
    xla: bool

    def train(self, schedules: Schedules, validator: BestEpoch | None) -> None:
        """Run the phases that have a schedule and are not done. The last one is validated."""
        self.model.is_learning = True
        (head, detector), epochs = schedules, float(self.run.earlier_epochs or 0)
        if head:
            steps, seconds = self._train_new_layers(head, None if detector else validator)
            detector, epochs = detector and what_is_left(detector, steps, seconds), steps / self.batches.per_epoch
        if detector:
            task = self._task(self._losses, self.backbone_share)
            fit(self.run, "detector", task, self.batches, detector, validator, epochs)

    def _train_new_layers(self, schedule: Schedule, validator: BestEpoch | None) -> tuple[int, float]:
        replay = Replay(self.model, self.batches, self.precision)
        return fit(self.run, "head", self._task(replay.figures, backbone_share=0), replay, schedule, validator)

    def _losses(self, inputs: Any, truth: Any) -> Figures:
        return self.model.losses_of(inputs, truth, self.model(inputs))

    def _task(self, figures: Callable[[Any, Any], Figures], backbone_share: float) -> Task:
        backbone, _ = network.halves(self.model.pyramid)
        shares = dict.fromkeys(map(id, backbone.weights), backbone_share)
        with self.run.devices.scope():
            return Task(
                self.model,
                figures,
                self.xla,
                self.precision,
                lambda weight: shares.get(id(weight), 1.0),
                beta_2=self.beta_2,
            )
