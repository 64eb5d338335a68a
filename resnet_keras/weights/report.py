"""What `load_weights` did."""

from dataclasses import dataclass, field

from resnet_keras.network.prefixes import with_prefix
from resnet_keras.utils.tables import Table, abridged


@dataclass(repr=False)
class LoadReport:
    """What `load_weights` did. It shows as a table.

    Attributes:
        source: the preset or path that was read.
        loaded: the model's layers that were filled.
        adapted: the model's layers whose weights or settings were changed to fit, and how.
        left: the model's weighted layers that are as they were.
        unused: the file's layers that went nowhere.
        pixels: what the model must be fed, where that is not plain RGB in 0..255.
        recorded: the facts that the file states, by the argument of `resnet` that they stand for.
        assumed: those that it does not state, with what was taken in their place.
    """

    source: str
    loaded: list[str] = field(default_factory=list)
    adapted: dict[str, str] = field(default_factory=dict)
    left: list[str] = field(default_factory=list)
    unused: list[str] = field(default_factory=list)
    pixels: str | None = None
    recorded: dict[str, str] = field(default_factory=dict)
    assumed: dict[str, str] = field(default_factory=dict)

    def _table(self) -> Table:
        adapted = [f"{name} ({how})" for name, how in self.adapted.items()]
        groups = {"loaded": self.loaded, "adapted": adapted, "left as it was": self.left, "unused": self.unused}
        rows: list[tuple[object, ...]] = [(what, len(names), abridged(names)) for what, names in groups.items()]
        if self.pixels:
            rows.append(("needs pixels", "", self.pixels))
        for status, facts in (("recorded", self.recorded), ("assumed", self.assumed)):
            rows += [(status, "", f"{name}: {value}") for name, value in facts.items()]
        return Table(rows, title=f"Weights from {self.source}")

    def __repr__(self) -> str:
        return repr(self._table())

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def joined(reports: dict[str, LoadReport]) -> LoadReport:
    """One report for the several ResNets of a model, from each one's by its prefix."""
    whole = LoadReport(" and ".join(dict.fromkeys(report.source for report in reports.values())))
    for prefix, report in reports.items():
        whole.loaded += report.loaded
        whole.left += report.left
        whole.unused += [with_prefix(name, prefix) for name in report.unused]
        for kind in ("adapted", "recorded", "assumed"):
            getattr(whole, kind).update({with_prefix(key, prefix): text for key, text in getattr(report, kind).items()})
    needs = [f"{prefix}: {report.pixels}" for prefix, report in reports.items() if report.pixels]
    whole.pixels = "; ".join(needs) or None
    return whole
