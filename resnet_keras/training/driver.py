"""`fit`, with progress, checkpoints, resuming, and a stop on NaN."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from resnet_keras.training.batches import Batches
from resnet_keras.training.run import Run
from resnet_keras.training.strategy import safe_reduce
from resnet_keras.utils.errors import ImageError

CHECKPOINT_SECONDS = 60.0


def warm_cosine(peak: float, steps: int) -> keras.optimizers.schedules.LearningRateSchedule:
    """Up from nearly nothing over the first tenth (at most 500 steps), then down along a cosine."""
    warmup = min(max(steps // 10, 1), 500)
    return keras.optimizers.schedules.CosineDecay(
        peak / 100, max(steps - warmup, 1), warmup_target=peak, warmup_steps=warmup
    )


def adam(rate: keras.optimizers.schedules.LearningRateSchedule, precision: str) -> keras.optimizers.Optimizer:
    """Adam, with the loss scaling that float16 needs."""
    optimizer = keras.optimizers.Adam(rate)
    return keras.optimizers.LossScaleOptimizer(optimizer) if precision == "float16" else optimizer


def fit(
    run: Run, phase: str, model: keras.Model, batches: Batches, epochs: int, validate: Callable[[], str] | None = None
) -> None:
    """Train a compiled model for `epochs`, from the phase's checkpoint if the run has one."""
    with run.strategy.scope():
        model.optimizer.build(model.trainable_variables)
    state, start, stop = model.weights + model.optimizer.variables, 0, epochs * batches.per_epoch
    if run.has(phase):
        step, *values = run.stored(phase, [(), *(variable.shape for variable in state)])
        for variable, value in zip(state, values, strict=True):
            variable.assign(value)
        start = int(step)
        run.say(f"Resuming {phase} at step {start} of {stop}")
    if start == stop:
        return
    dataset = batches.distributed(run.strategy, start, stop)
    quiet = not run.chief
    every = 0.5 if sys.stderr.isatty() else 30
    with tqdm(desc=phase, total=stop, initial=start, unit="step", disable=quiet, mininterval=every) as bar:
        monitor = _Monitor(run, phase, state, batches, range(start, stop), validate, bar)
        try:
            with safe_reduce(run.strategy):
                model.fit(dataset, steps_per_epoch=stop - start, shuffle=False, verbose=0, callbacks=[monitor])
        except tf.errors.OpError:
            if batches.failures:
                raise ImageError(f"{batches.failures[0]}. Put it back, and the same command resumes") from None
            raise


class _Monitor(keras.callbacks.Callback):
    """Keras sees one long epoch, which can start at any step. The epochs that the user sees are counted here."""

    def __init__(
        self,
        run: Run,
        phase: str,
        state: list[keras.Variable],
        batches: Batches,
        steps: range,
        validate: Callable[[], str] | None,
        bar: tqdm,
    ) -> None:
        super().__init__()
        self.run, self.phase, self.state, self.batches = run, phase, state, batches
        self.steps, self.validate, self.bar = steps, validate, bar
        self.saved_at = self.since = time.monotonic()
        self.images = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step, now = self.steps[batch] + 1, time.monotonic()
        if not math.isfinite(logs["loss"]):
            self._stop(step)
        self.images += self.batches.size
        figures = ", ".join(f"{name} {value:.3f}" for name, value in logs.items())
        status = f"{self.images / (now - self.since):.1f} images/s, {figures}"
        self.bar.set_postfix_str(status, refresh=False)
        self.bar.update()

        epoch, within = divmod(step, self.batches.per_epoch)
        first_epoch_ends = step == self.batches.per_epoch
        if now - self.saved_at > CHECKPOINT_SECONDS or step == self.steps.stop or first_epoch_ends:
            self._save(step)
        if self.validate and not within:
            if self.run.chief:
                self.bar.write(f"epoch {epoch}: {status}; {self.validate()}", file=sys.stderr)
            self.model.reset_metrics()
            self.since, self.images = time.monotonic(), 0

    def _save(self, step: int) -> None:
        values = [variable.numpy() for variable in self.state]
        if not all(np.isfinite(value).all() for value in values):
            self._stop(step)
        self.run.store(self.phase, [np.array(step), *values])
        self.saved_at = time.monotonic()

    def _stop(self, step: int) -> None:
        raise FloatingPointError(
            f"the loss became NaN at step {step}: train in a new folder with a lower learning rate"
        )
