"""Figures that need no screen, leave pyplot's state alone, and show themselves in a notebook.

Importing matplotlib takes half a second, so other modules import this one only when they draw.
"""

import base64
import io

import numpy as np
from matplotlib.figure import Figure

PANEL = 2.6  # inches


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def as_html(self) -> str:
        return f'<img src="data:image/png;base64,{base64.b64encode(self._repr_png_()).decode()}">'


def panels(rows: int, columns: int, widths: list[float] | None = None, height: float = 1) -> tuple[Picture, np.ndarray]:
    """A grid of panels without axes. Their `widths` and `height` count in panels of the usual size."""
    figure = Picture((PANEL * sum(widths or [1] * columns), PANEL * height * rows), layout="constrained")
    axes = figure.subplots(rows, columns, squeeze=False, width_ratios=widths)
    for panel in axes.flat:
        panel.set_axis_off()
    return figure, axes


def gallery(images: list[np.ndarray], titles: list[str], columns: int, width: float = 1) -> Picture:
    """Images in rows, each under its title."""
    columns = max(min(columns, len(images)), 1)
    tallest = max((min(len(image) / image.shape[1], 1.3) for image in images), default=0)
    figure, axes = panels(max(-(-len(images) // columns), 1), columns, [width] * columns, width * tallest + 0.2)
    for panel, image, title in zip(axes.flat, images, titles, strict=False):
        panel.imshow(image)
        panel.set_title(title, size=9, parse_math=False)
    return figure
