"""Fitting the phases of a detector's training to the device."""

import math
from dataclasses import replace
from typing import NamedTuple

from resnet_keras.detection.training.replay import USES
from resnet_keras.training.schedule import Schedule

SECONDS_ON_A_CPU = 600.0
LARGEST_SMALL_SIZE = 320  # Up to this size, a CPU gets through some 6,000 images in that time.
# The new layers learn alone for so many steps, but on a slow machine for no more than this share of the time.
_STEPS_FOR_NEW_LAYERS, _MOST_TIME_FOR_NEW_LAYERS = 600, 0.6
_SHARE_OF_IMAGES_FOR_NEW_LAYERS = 1 / 4  # Very small or very large data divides its images so.
_IMAGES_IN_A_LONG_RUN = 12_000
# Small data is learnt after so many epochs, or else so many images, and more would only be learnt by heart.
_MOST_EPOCHS, _FEWEST_IMAGES = 40, 1200
_FEWEST_EPOCHS_IN_A_LONG_RUN = 6


class Schedules(NamedTuple):
    """Those of a run's phases. A phase without one is left out.

    Attributes:
        head: the new layers learn alone, from replayed maps of the backbone.
        detector: all that is trainable learns. It gets only what the first phase leaves of this schedule.
    """

    head: Schedule | None
    detector: Schedule | None


def epochs_of_a_long_run(images: int) -> int:
    """The default where a GPU, or several devices, make time no concern."""
    return max(_FEWEST_EPOCHS_IN_A_LONG_RUN, math.ceil(_useful_images(images) / images))


def gains_from_strong_variety(images: int, epochs: int | None, size: int) -> bool:
    """Whether a run sees many images, and each of them often. A short one does better on images as they are.

    Args:
        images: how many there are to train on.
        epochs: None for a run by the clock.
        size: the short side that they are resized to.
    """
    many = _IMAGES_IN_A_LONG_RUN / 2
    by_clock = min(many, _useful_images(images)) if size <= LARGEST_SMALL_SIZE else 0
    seen = epochs * images if epochs else by_clock
    return seen >= many and seen > _FEWEST_EPOCHS_IN_A_LONG_RUN * images


def _useful_images(images: int) -> int:
    return min(max(_MOST_EPOCHS * images, _FEWEST_IMAGES), _IMAGES_IN_A_LONG_RUN)


def by_the_clock(images: int, batch_size: int, peak_rate: float, replays: bool, backbone_learns: bool) -> Schedules:
    """The default on a CPU. The phases share the time, and between them see each image at least once.

    Args:
        images: how many there are to train on.
        batch_size: those in a step.
        peak_rate: the new layers' learning rate.
        replays: whether the backbone's maps can be replayed, and are worth it.
        backbone_learns: whether any of its stages is trainable.
    """
    one_pass, useful = math.ceil(images / batch_size), math.ceil(_useful_images(images) / batch_size)

    def schedule(most: int, least: int, share_of_time: float = 1.0) -> Schedule:
        return Schedule(peak_rate, max(most, least), share_of_time * SECONDS_ON_A_CPU, least)

    if not replays:
        return Schedules(None, schedule(useful, one_pass))
    if not backbone_learns:
        return Schedules(schedule(useful, one_pass * USES), None)
    most, least = (math.ceil(_SHARE_OF_IMAGES_FOR_NEW_LAYERS * steps) for steps in (useful, one_pass))
    head = schedule(min(most, _STEPS_FOR_NEW_LAYERS), least * USES, _MOST_TIME_FOR_NEW_LAYERS)
    # The first phase has no need to settle, since the second goes on from it.
    return Schedules(replace(head, last_share=0.3), schedule(useful, one_pass))


def what_is_left(whole: Schedule, steps: int, seconds: float) -> Schedule:
    """The second phase's schedule, once the first has taken so many steps and seconds of the whole."""
    least = max(whole.least_steps - math.ceil(steps / USES), 1)
    seconds_left = max(whole.seconds - seconds, (1 - _MOST_TIME_FOR_NEW_LAYERS) * whole.seconds)
    return replace(whole, steps=max(whole.steps - steps, least), seconds=seconds_left, least_steps=least)
