"""Keeping the weights of the epoch that scored best."""

from collections.abc import Callable

import keras
import numpy as np

from resnet_keras.training.history import VALIDATION
from resnet_keras.training.run import Run

Scores = dict[str, float]


def in_short(scores: Scores) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


class BestEpoch:
    """Each call scores the model as it is then. The best weights are kept, in the run's folder too.

    Args:
        run: the one that is training it.
        model: holds the weights.
        names: those of the two scores. The second decides, and of two equal epochs the later wins.
        score: gives their values.
    """

    def __init__(
        self, run: Run, model: keras.Model, names: tuple[str, str], score: Callable[[], tuple[float, float]]
    ) -> None:
        self._run, self._model, self._names, self._score = run, model, names, score
        # The first array has the scores, the deciding one first, and the others are the weights.
        self._best: list[np.ndarray] = []
        if run.has("best"):
            self._best = run.stored("best", [(2,), *(weight.shape for weight in model.weights)])
        elif run.earlier_epochs is not None:  # The result that the run goes on from competes too.
            self()

    def __call__(self) -> Scores:
        return self.offer(*self._score())

    def offer(self, other: float, deciding: float) -> Scores:
        """Keep the model's weights if these scores of theirs are the best so far."""
        if not self._best or deciding >= self._best[0][0]:
            self._best = [np.array([deciding, other]), *self._model.get_weights()]
            self._run.store("best", self._best)
        return dict(zip(self._names, (other, deciding), strict=True))

    def restore(self, images: int) -> None:
        """Give the model the weights that scored best on so many images."""
        if not self._best:  # Their checkpoint was deleted, and no epoch was left to train.
            self()
        scores, *weights = self._best
        self._model.set_weights(weights)
        named = dict(zip(self._names, scores[::-1], strict=True))
        column = VALIDATION + self._names[1]
        epochs = [row["epoch"] for row in self._run.history.rows if np.isclose(row.get(column, np.nan), scores[0])]
        number = f" (epoch {round(epochs[-1], 1):g})" if epochs else ""
        self._run.say(f"Keeping the best epoch: validation {in_short(named)}, on {images} images{number}")
