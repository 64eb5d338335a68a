"""A small table that reads well in a terminal and in a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Table:
    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()
    title: str = ""

    def __repr__(self) -> str:
        rows = [[printable(cell) for cell in row] for row in ([self.header] if self.header else []) + list(self.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([printable(self.title), *lines] if self.title else lines)

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[object]) -> str:
            escaped = (f'<{tag} style="text-align:left">{html.escape(str(cell))}</{tag}>' for cell in cells)
            return f"<tr>{''.join(escaped)}</tr>"

        rows = line("th", self.header) + "".join(line("td", row) for row in self.rows)
        return f"<table><caption>{html.escape(self.title)}</caption>{rows}</table>"


def printable(cell: object) -> str:
    """Names come from files, and must not steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(cell))


def abridged(names: list[str]) -> str:
    """A list of names in one line, with the middle of a long one left out."""
    return ", ".join(names if len(names) <= 6 else [*names[:3], "...", *names[-2:]])
