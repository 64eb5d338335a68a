"""The training loop, with checkpoints, resuming, and a stop on NaN."""

import time
from collections.abc import Callable
from contextlib import closing

import numpy as np

from resnet_keras.training.batches import Steps
from resnet_keras.training.best import Scores
from resnet_keras.training.history import VALIDATION
from resnet_keras.training.progress import Progress, diverged
from resnet_keras.training.run import Run
from resnet_keras.training.schedule import Schedule
from resnet_keras.training.steps import JaxStep, Task, TensorFlowStep
from resnet_keras.utils import hardware
from resnet_keras.utils.errors import ImageError, out_of_memory

CHECKPOINT_SECONDS = 60.0
# Where time is short, an epoch is validated only if training has gone on for so many times as long as validation takes.
_TRAINING_FOR_A_VALIDATION = 15


def fit(
    run: Run,
    phase: str,
    task: Task,
    batches: Steps,
    schedule: Schedule,
    validate: Callable[[], Scores] | None = None,
    epochs_before: float | None = 0,
) -> tuple[int, float]:
    """Train to the schedule's end, from the phase's checkpoint if the run has one. Returns its steps and seconds.

    `validate` is called after each epoch and at the end, on every machine. The run's history counts this phase's epochs
    on from `epochs_before`, or leaves them out if that is None.
    """
    own_part = run.devices.own_part(batches.size)
    twice = batches.size == run.devices.count and not task.xla and hardware.onednn_has_gaps()
    step, seconds = _resume(run, phase, task, schedule)
    train = JaxStep(task) if hardware.on_jax() else TensorFlowStep(task, run.devices)
    clock = _Clock(seconds)
    done, saved_at, next_validation = schedule.progress(step, seconds), seconds, 0.0

    with (
        out_of_memory("train in a new folder with a lower --batch-size or --size"),
        closing(Progress(phase, step, seconds, schedule, batches.size, quiet=not run.chief)) as progress,
        closing(batches.on_device(range(step, schedule.steps), own_part, twice)) as upcoming,
    ):
        while done < 1:
            try:
                progress.add(train(next(upcoming), schedule.rate(done)))
            except ImageError as error:
                raise ImageError(f"{error}. Put it back, and the same command resumes") from None
            step, seconds = step + 1, clock.read()
            done = schedule.progress(step, seconds)
            # Validation comes before the checkpoint, so that a run which is killed between them misses no score.
            if epochs_before is not None and (step % batches.per_epoch == 0 or done >= 1):
                epoch, figures = epochs_before + step / batches.per_epoch, progress.figures()
                if validate and (seconds >= next_validation or done >= 1):
                    train.store()
                    scores = validate()
                    progress.say_epoch(epoch, figures, scores)
                    figures |= {VALIDATION + name: score for name, score in scores.items()}
                    if schedule.is_timed:
                        next_validation = seconds + _TRAINING_FOR_A_VALIDATION * (clock.read() - seconds)
                run.history.add(phase, epoch, figures)
                progress.start_epoch()
            if seconds - saved_at >= CHECKPOINT_SECONDS or step == batches.per_epoch or done >= 1:
                train.store()
                _save(run, phase, task, np.array((step, seconds) if schedule.is_timed else step))
                saved_at = seconds
    return step, seconds


class _Clock:
    """The seconds that a phase has trained. It starts when it is first read, so that compiling does not count."""

    def __init__(self, seconds: float) -> None:
        self._before = seconds
        self._started: float | None = None

    def read(self) -> float:
        self._started = self._started or time.monotonic()
        return self._before + time.monotonic() - self._started


def _resume(run: Run, phase: str, task: Task, schedule: Schedule) -> tuple[int, float]:
    """Load the phase's checkpoint, if there is one. Returns the steps that are done, and their seconds if timed."""
    if not run.has(phase):
        return 0, 0.0
    reached, *values = run.stored(phase, [(2,) if schedule.is_timed else (), *(x.shape for x in task.state)])
    for variable, value in zip(task.state, values, strict=True):
        variable.assign(value)
    step, seconds = reached if schedule.is_timed else (reached, 0)
    run.say(f"Resuming {phase} at step {step:.0f}" + ("" if schedule.is_timed else f" of {schedule.steps}"))
    return int(step), float(seconds)


def _save(run: Run, phase: str, task: Task, reached: np.ndarray) -> None:
    values = [variable.numpy() for variable in task.state]
    if not all(np.isfinite(value).all() for value in values):
        raise diverged(int(reached.flat[0]))
    run.write_history()
    run.store(phase, [reached, *values])
