"""Showing how training goes, and how long it will take."""

import itertools
import math
import statistics
import sys
import time
from collections import Counter

from tqdm import tqdm

from resnet_keras.training.best import Scores, in_short
from resnet_keras.training.schedule import Schedule, in_words
from resnet_keras.training.steps import Figures

_STEPS_TO_TIME = 15


def diverged(step: int) -> FloatingPointError:
    return FloatingPointError(f"the loss became NaN at step {step}: train in a new folder with a lower learning rate")


def _in_words(figures: Scores) -> str:
    means = {name: value for name, value in figures.items() if name != "images/s"}
    return f"{figures['images/s']:.1f} images/s, {in_short(means)}"


class Progress:
    """A bar with the speed and the mean figures of the epoch so far.

    It reads each step's figures only once the next step has been started, so that a GPU need not wait for it.

    Args:
        phase: the name in front of the bar.
        start: the steps that are done already.
        seconds: the time that those took, if the schedule is timed.
        schedule: the phase's.
        batch_size: the images in a step.
        quiet: whether to show nothing.
    """

    def __init__(
        self, phase: str, start: int, seconds: float, schedule: Schedule, batch_size: int, quiet: bool
    ) -> None:
        every = 0.5 if sys.stderr.isatty() else 30
        total = None if schedule.is_timed else schedule.steps
        self._bar = tqdm(desc=phase, total=total, initial=start, unit="step", disable=quiet, mininterval=every)
        self._phase, self._schedule, self._batch_size, self._quiet = phase, schedule, batch_size, quiet
        self._step, self._seconds_before = start, seconds
        self._ends_of_steps: list[float] = []
        self._unread: Figures | None = None
        self.start_epoch()

    def start_epoch(self) -> None:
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
            raise diverged(self._step)
        self._sums.update(values)
        self._estimate()
        self._bar.set_postfix_str(_in_words(self._means()), refresh=False)
        self._bar.update()

    def _estimate(self) -> None:
        """Say once how long the phase will take. Where the clock decides, keep the bar's total up to date."""
        ends = self._ends_of_steps
        ends.append(time.monotonic())
        if len(ends) == _STEPS_TO_TIME:
            # The slowest steps are left out, since they compile or validate.
            pace = statistics.fmean(sorted(later - end for end, later in itertools.pairwise(ends))[:-3])
            steps = self._schedule.expected_steps(pace)
            left = in_words(max(steps - self._step, 0) * pace)
            self._say(f"{self._phase}: {steps * self._batch_size:,} images, with {left} to go")
        if len(ends) >= _STEPS_TO_TIME and self._schedule.is_timed:
            pace = (self._seconds_before + ends[-1] - ends[0]) / self._step
            self._bar.total = max(self._schedule.expected_steps(pace), self._step)

    def _means(self) -> Scores:
        speed = self._steps * self._batch_size / max(time.monotonic() - self._since, 1e-9)
        return {name: total / self._steps for name, total in self._sums.items()} | {"images/s": speed}

    def _say(self, message: str) -> None:
        if not self._quiet:
            self._bar.write(message, file=sys.stderr)

    def figures(self) -> Scores:
        """The means of the epoch so far, and its speed."""
        self._read()
        return self._means()

    def say_epoch(self, epoch: float, figures: Scores, scores: Scores) -> None:
        self._say(f"epoch {round(epoch, 1):g}: {_in_words(figures)}; validation {in_short(scores)}")

    def close(self) -> None:
        if self._unread is not None:  # The last step was done, though its figures were not read.
            self._bar.update()
        self._bar.close()
