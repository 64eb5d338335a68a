"""The upright box around each kind of shape that labelling tools draw. Angles are clockwise, in degrees."""

import math
from collections.abc import Sequence

Point = Sequence[float]


def around_points(points: Sequence[Point]) -> list[float]:
    xs, ys = zip(*points, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]


def around_rectangle(corners: Sequence[float], angle: float, pivot: Point) -> list[float]:
    """The rectangle x1, y1, x2, y2 is turned about `pivot`."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    offsets = [(x - pivot[0], y - pivot[1]) for x in corners[::2] for y in corners[1::2]]
    return around_points([(pivot[0] + x * cos - y * sin, pivot[1] + x * sin + y * cos) for x, y in offsets])


def around_ellipse(x: float, y: float, across: float, down: float, angle: float = 0) -> list[float]:
    """The ellipse has its centre at x, y, and these radii before it is turned."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return from_centre(x, y, 2 * math.hypot(across * cos, down * sin), 2 * math.hypot(across * sin, down * cos))


def from_centre(x: float, y: float, width: float, height: float) -> list[float]:
    return [x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def from_corner(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y + height]
