"""The training loop, with progress, checkpoints, resuming, and a stop on NaN."""

import math
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing

import keras
import numpy as np
from tqdm import tqdm

from resnet_keras.training.batches import Batches
from resnet_keras.training.run import Run
from resnet_keras.training.steps import Figures, JaxStep, Task, TensorFlowStep
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import ImageError, out_of_memory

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
    run: Run, phase: str, task: Task, batches: Batches, epochs: int, validate: Callable[[], str] | None = None
) -> None:
    """Train for `epochs`, from the phase's checkpoint if the run has one. `validate` is called after each epoch."""
    own_part, stop = run.devices.own_part(batches.size), epochs * batches.per_epoch
    with run.devices.scope():
        task.optimizer.build(task.model.trainable_weights)
    start = _resume(run, phase, task, stop)
    train = JaxStep(task) if hardware.on_jax() else TensorFlowStep(task, run.devices)
    saved_at = time.monotonic()

    with (
        out_of_memory("train in a new folder with a lower --batch-size or --size"),
        closing(_Progress(phase, start, stop, batches.size, quiet=not run.chief)) as progress,
        closing(batches.on_device(range(start, stop), own_part)) as upcoming,
    ):
        for step in range(start + 1, stop + 1):
            try:
                progress.add(train(next(upcoming)))
            except ImageError as error:
                raise ImageError(f"{error}. Put it back, and the same command resumes") from None
            if time.monotonic() - saved_at > CHECKPOINT_SECONDS or step in (batches.per_epoch, stop):
                train.store()
                _save(run, phase, task, step)
                saved_at = time.monotonic()
            if validate and run.chief and step % batches.per_epoch == 0:
                train.store()
                progress.end_epoch(step // batches.per_epoch, validate)


def _resume(run: Run, phase: str, task: Task, stop: int) -> int:
    """Load the phase's checkpoint, if there is one. Returns the number of steps that are done."""
    if not run.has(phase):
        return 0
    step, *values = run.stored(phase, [(), *(variable.shape for variable in task.state)])
    for variable, value in zip(task.state, values, strict=True):
        variable.assign(value)
    run.say(f"Resuming {phase} at step {step} of {stop}")
    return int(step)


def _save(run: Run, phase: str, task: Task, step: int) -> None:
    values = [variable.numpy() for variable in task.state]
    if not all(np.isfinite(value).all() for value in values):
        raise _diverged(step)
    run.store(phase, [np.array(step), *values])


def _diverged(step: int) -> FloatingPointError:
    return FloatingPointError(f"the loss became NaN at step {step}: train in a new folder with a lower learning rate")


class _Progress:
    """A bar with the speed and the mean figures of the epoch so far.

    It reads each step's figures only once the next step has been started, so that a GPU need not wait for it.
    """

    def __init__(self, phase: str, start: int, stop: int, batch_size: int, quiet: bool) -> None:
        every = 0.5 if sys.stderr.isatty() else 30
        self._bar = tqdm(desc=phase, total=stop, initial=start, unit="step", disable=quiet, mininterval=every)
        self._step, self._batch_size = start, batch_size
        self._unread: Figures | None = None
        self._start_epoch()

    def _start_epoch(self) -> None:
        self._sums: Counter[str] = Counter()
        self._steps, self._since = 0, time.monotonic()

    def add(self, figures: Figures) -> None:
        self._read()
        self._unread = figures

    def _read(self) -> None:
        if self._unread is None:
            return
        values, self._unread = {name: float(value) for name, value in self._unread.items()}, None
        self._step, self._steps = self._step + 1, self._steps + 1
        if not math.isfinite(values["loss"]):
            raise _diverged(self._step)
        self._sums.update(values)
        self._bar.set_postfix_str(self._status(), refresh=False)
        self._bar.update()

    def _status(self) -> str:
        speed = self._steps * self._batch_size / max(time.monotonic() - self._since, 1e-9)
        means = (f"{name} {total / self._steps:.3f}" for name, total in self._sums.items())
        return ", ".join([f"{speed:.1f} images/s", *means])

    def end_epoch(self, epoch: int, validate: Callable[[], str]) -> None:
        self._read()
        self._bar.write(f"epoch {epoch}: {self._status()}; {validate()}", file=sys.stderr)
        self._start_epoch()

    def close(self) -> None:
        if self._unread is not None:  # The last step was done, though its figures were not read.
            self._bar.update()
        self._bar.close()
