"""A run's figures for each epoch: `history.csv`, and the picture of them."""

import csv
from pathlib import Path
from typing import Any, Self

from resnet_keras.utils.files import atomic

HISTORY_FILES = TABLE, PICTURE = "history.csv", "curves.png"
VALIDATION = "validation "  # in front of the names of scores on held-out images


class History:
    """Each row has the phase, the epoch counted over all phases, and figures by their names.

    Args:
        folder: the run's.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: list[dict[str, Any]] = []

    @classmethod
    def stored_in(cls, folder: Path) -> Self:
        """With the rows that the folder holds already."""
        history = cls(folder)
        if (folder / TABLE).exists():
            history.rows = _read(folder / TABLE)
        return history

    @property
    def epochs(self) -> float:
        return self.rows[-1]["epoch"] if self.rows else 0.0

    def add(self, phase: str, epoch: float, figures: dict[str, float]) -> None:
        """A resumed run repeats the epochs since its checkpoint, so their earlier rows go."""
        while self.rows and self.epochs >= round(epoch, 3):
            self.rows.pop()
        self.rows.append({"phase": phase, "epoch": round(epoch, 3)} | figures)

    def write(self) -> None:
        if not self.rows:
            return
        with atomic(self._folder / TABLE) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self._columns())
            writer.writeheader()
            for row in self.rows:
                writer.writerow({key: value if key == "phase" else f"{value:.7g}" for key, value in row.items()})

    def write_picture(self) -> None:
        if self.rows:
            with atomic(self._folder / PICTURE) as scratch:
                self.curves().savefig(scratch)

    def curves(self) -> Any:
        """A figure with the losses on the left, and the scores on the right."""
        from resnet_keras.utils.figures import panels

        names = [name for name in self._columns()[2:] if name != "images/s"]
        scores = [name for name in names if name.startswith(VALIDATION) or name == "accuracy"]
        groups = {"loss in training": [name for name in names if name not in scores], "scores": scores}
        groups = {title: names for title, names in groups.items() if names}
        figure, (axes,) = panels(1, len(groups), [1.8] * len(groups), height=1.3)
        for panel, (title, names) in zip(axes, groups.items(), strict=True):
            for name in names:
                points = [(row["epoch"], row[name]) for row in self.rows if name in row]
                panel.plot(*zip(*points, strict=True), marker=".", label=name)
            panel.set(title=title, xlabel="epoch")
            panel.xaxis.get_major_locator().set_params(integer=True)
            panel.set_axis_on()
            panel.grid(alpha=0.3)
            panel.legend(fontsize=8)
        return figure

    def _columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row))


def _read(path: Path) -> list[dict[str, Any]]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [
                {"phase": row.pop("phase"), "epoch": float(row.pop("epoch"))}
                | {name: float(cell) for name, cell in row.items() if cell}
                for row in csv.DictReader(file)
            ]
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise ValueError(f"{path} is not as a run writes it: move it away, and a new one is begun") from error
