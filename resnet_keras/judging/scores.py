"""A classifier's scores on labelled images, and the table and pictures that show them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from resnet_keras.utils.bit_depth import Range
from resnet_keras.utils.images import decode
from resnet_keras.utils.tables import Table

_MOST_CLASSES_DRAWN = 25


class Mistake(NamedTuple):
    """An image that was given another class than its own.

    Attributes:
        image: its path.
        truth: its own class.
        predicted: the class that it was given.
        score: the probability that the model gave to that one.
    """

    image: Path
    truth: str
    predicted: str
    score: float


@dataclass(frozen=True, repr=False, eq=False)
class ClassifierScores:
    """What `evaluate` found. It prints as tables, and in a notebook it also draws its matrix and its worst mistakes.

    Attributes:
        source: which images were scored, in words.
        classes: those that occur in the data or among the predictions, in the model's order.
        confusion: how many images of each class (the row) were given each class (the column).
        mistakes: all of them, the one that the model was surest of first.
        value_range: the range that the images were read on, if they are not 8-bit.
    """

    source: str
    classes: list[str]
    confusion: np.ndarray
    mistakes: list[Mistake]
    value_range: Range | None = None

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def precision(self) -> dict[str, float]:
        """Of the images that were given each class, the share that has it. 0 for a class that was never given."""
        return self._shares_right(self.confusion.sum(axis=0))

    @property
    def recall(self) -> dict[str, float]:
        """Of each class's images, the share that was given it. 0 for a class without images."""
        return self._shares_right(self.confusion.sum(axis=1))

    def _shares_right(self, totals: np.ndarray) -> dict[str, float]:
        return dict(zip(self.classes, (self.confusion.diagonal() / np.maximum(totals, 1)).tolist(), strict=True))

    def plot_confusion(self) -> Any:
        """A figure of the confusion matrix. Of more than 25 classes, it has those that are confused most."""
        from resnet_keras.utils.figures import panels

        shown = self._most_confused()
        counts, names = self.confusion[np.ix_(shown, shown)], [_short(self.classes[index]) for index in shown]
        shares = counts / np.maximum(self.confusion[shown].sum(axis=1, keepdims=True), 1)
        side = 1 + len(shown) / 9
        figure, ((panel,),) = panels(1, 1, [side], side)
        panel.set_axis_on()
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            panel.text(column, row, counts[row, column], ha="center", va="center", size=9, color=colour)
        panel.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
        panel.set_yticks(range(len(names)), names, parse_math=False)
        panel.set(xlabel="predicted", ylabel="true", title="" if len(shown) == len(self.classes) else "most confused")
        return figure

    def plot_mistakes(self, count: int = 8) -> Any:
        """A figure of the worst mistakes.

        Args:
            count: how many to show.
        """
        from resnet_keras.utils.figures import gallery

        images, titles = [], []
        for path, truth, predicted, score in self.mistakes[:count]:
            image = decode(path, 300, self.value_range)
            image.thumbnail((300, 300))
            images.append(np.asarray(image))
            titles.append(f"{_short(truth)}, taken for\n{_short(predicted)} ({score:.0%})")
        return gallery(images, titles, columns=4, width=0.8)

    def _most_confused(self) -> list[int]:
        errors = self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - 2 * self.confusion.diagonal()
        return sorted(np.argsort(-errors, kind="stable")[:_MOST_CLASSES_DRAWN].tolist())

    def _table(self) -> Table:
        columns = (self.classes, self.confusion.sum(axis=1), self.precision.values(), self.recall.values())
        rows = [(name, count, f"{p:.3f}", f"{r:.3f}") for name, count, p, r in zip(*columns, strict=True)]
        title = f"Accuracy {self.accuracy:.3f} on {self.confusion.sum()} images: {self.source}"
        return Table(rows, ("class", "images", "precision", "recall"), title)

    def __repr__(self) -> str:
        tables, shown = [self._table()], self._most_confused()
        if self.mistakes:
            rows = [(_short(self.classes[row]), *self.confusion[row, shown]) for row in shown]
            tables.append(Table(rows, ("true \\ predicted", *(name for name, *_ in rows))))
            worst = [(one.image, one.truth, one.predicted, f"{one.score:.0%}") for one in self.mistakes[:5]]
            tables.append(Table(worst, ("worst mistakes", "true", "predicted", "score")))
        return "\n\n".join(map(repr, tables))

    def _repr_html_(self) -> str:
        figures = [self.plot_confusion(), *([self.plot_mistakes()] if self.mistakes else [])]
        return self._table()._repr_html_() + "<br>".join(figure.as_html() for figure in figures)


def _short(label: str) -> str:
    return label if len(label) <= 20 else f"{label[:19]}…"
