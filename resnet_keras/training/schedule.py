"""How long a phase of training lasts, and its learning rate on the way."""

import math
from dataclasses import dataclass

_MOST_WARMUP_STEPS = 500


@dataclass(frozen=True)
class Schedule:
    """The rate rises from nearly nothing over the first tenth, and then falls along a cosine.

    Attributes:
        peak_rate: the highest learning rate.
        steps: how many there are, unless the time runs out first.
        seconds: that time. The rate then follows the clock, so that it still falls to its end.
        least_steps: how many there are even if they take longer.
        last_share: the rate at the end, as a share of the peak.
    """

    peak_rate: float
    steps: int
    seconds: float = math.inf
    least_steps: int = 0
    last_share: float = 0.0

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.seconds)

    def progress(self, steps: int, seconds: float) -> float:
        """How far the phase is after so many steps and seconds. It ends at 1."""
        by_clock = min(seconds / self.seconds, steps / max(self.least_steps, 1))
        return max(steps / self.steps, by_clock)

    def rate(self, progress: float) -> float:
        warmup = 0.1 if self.is_timed else min(max(self.steps // 10, 1), _MOST_WARMUP_STEPS) / self.steps
        if progress < warmup:
            return self.peak_rate * (0.01 + 0.99 * progress / warmup)
        cosine = (1 + math.cos(math.pi * (progress - warmup) / (1 - warmup))) / 2
        return self.peak_rate * (self.last_share + (1 - self.last_share) * cosine)

    def expected_steps(self, seconds_a_step: float) -> int:
        """How many steps there will be at this pace."""
        return round(min(self.steps, max(self.seconds / seconds_a_step, self.least_steps)))


def in_words(seconds: float) -> str:
    """A duration as a person would estimate it."""
    minutes = round(seconds / 60)
    if minutes < 2:
        return "about a minute" if minutes else "a few seconds"
    return f"about {minutes} minutes" if minutes < 120 else f"about {round(minutes / 60)} hours"
