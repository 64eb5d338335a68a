"""What `load_weights` did."""

from dataclasses import dataclass, field

from resnet_keras.tables import Table


@dataclass(repr=False)
class LoadReport:
    source: str
    loaded: list[str] = field(default_factory=list)  # the model's layers that were filled
    adapted: dict[str, str] = field(default_factory=dict)  # the model's layers that were fitted to the file, and how
    left: list[str] = field(default_factory=list)  # the model's weighted layers that are as they were
    unused: list[str] = field(default_factory=list)  # the file's layers that went nowhere
    pixels: str | None = None  # what the stem must be fed, where the model has no Preprocessing layer to see to it

    def _table(self) -> Table:
        adapted = [f"{name} ({how})" for name, how in self.adapted.items()]
        groups = {"loaded": self.loaded, "adapted": adapted, "left as it was": self.left, "unused": self.unused}
        rows: list[tuple[object, ...]] = [(what, len(names), abridged(names)) for what, names in groups.items()]
        if self.pixels:
            rows.append(("needs pixels", "", self.pixels))
        return Table(rows, title=f"Weights from {self.source}")

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def abridged(names: list[str]) -> str:
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])
