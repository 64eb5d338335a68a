"""What the columns of a table mean, by the names in its header."""

from collections.abc import Callable
from typing import NamedTuple

from resnet_keras.detection.data.outlines import from_centre, from_corner
from resnet_keras.utils.delimited import plain_name
from resnet_keras.utils.errors import AnnotationError

# Names as they are after dropping case and punctuation, the likeliest first.
_NAMES = {
    "path": "path filepath imagepath filename imagename imagenames file image img imageid",
    "x1": "x1 xmin left bboxx xtl",
    "y1": "y1 ymin top bboxy ytl",
    "x2": "x2 xmax right xbr",
    "y2": "y2 ymax bottom ybr",
    "class": "class classname label labelname category categoryname celltype type name",
    "centre x": "cx xc xcenter xcentre centerx centrex",
    "centre y": "cy yc ycenter ycentre centery centrey",
    "box width": "w bboxwidth boxwidth bboxw",
    "box height": "h bboxheight boxheight bboxh",
    "image width": "imagewidth imgwidth",
    "image height": "imageheight imgheight",
    "width": "width",  # of the box if nothing else gives that, and otherwise of either
    "height": "height",
    "difficult": "difficult",
    "split": "split set subset",
    "x": "x",
    "bbox": "bbox box",
}
_CORNERS = ("x1", "y1", "x2", "y2")
_USUAL = ("path", *_CORNERS, "class")
# The ways to give a box. The first whose columns are all there is taken.
_BOXES: dict[tuple[str, ...], Callable[..., list[float]]] = {
    _CORNERS: lambda *corners: list(corners),
    ("x1", "y1", "box width", "box height"): from_corner,
    ("x1", "y1", "width", "height"): from_corner,
    ("centre x", "centre y", "box width", "box height"): from_centre,
    ("centre x", "centre y", "width", "height"): from_centre,
}


class Columns(NamedTuple):
    places: dict[str, int]  # the index of each column that we know, by its key in _NAMES
    box: tuple[str, ...]  # the keys of the four that give a box

    def to_corners(self, *values: float) -> list[float]:
        return _BOXES[self.box](*values)

    @property
    def image_size(self) -> tuple[str, str]:
        """The keys of the two that may give the image's size."""
        is_named = "image width" in self.places or "width" in self.box
        return ("image width", "image height") if is_named else ("width", "height")


HEADERLESS = Columns({key: index for index, key in enumerate(_USUAL)}, _CORNERS)


def columns_in(cells: list[str]) -> dict[str, int]:
    """The index of each known column that these cells name."""
    names = [plain_name(cell) for cell in cells]
    found = {key: [name for name in aliases.split() if name in names] for key, aliases in _NAMES.items()}
    return {key: names.index(present[0]) for key, present in found.items() if present}


def header_of(cells: list[str], where: str) -> Columns | None:
    """None if a row is no header. One that names only a good part of the columns that are needed is an error."""
    places = columns_in(cells)
    # With x2 or y2 alone, the other is misspelt, and width and height are not the box's.
    ways = [_CORNERS] if places.keys() & {"x2", "y2"} else _BOXES
    box = next((keys for keys in ways if places.keys() >= set(keys)), None)
    if box and places.keys() >= {"path", "class"}:
        if plain_name(cells[places["class"]]) == "type" and "name" in map(plain_name, cells):
            raise AnnotationError(f"{where}: either type or name could hold the class: call that column class")
        return Columns(places, box)
    if not box and "path" in places and "bbox" in places:
        raise AnnotationError(
            f"{where}: one bbox column may hold two corners, or a corner and a size: spread it over four columns, "
            "named xmin, ymin, xmax, ymax or xmin, ymin, w, h"
        )
    if not box and "path" in places and "x" in places:
        raise AnnotationError(f"{where}: x and y may be a corner or the centre: call them xmin and ymin, or cx and cy")
    missing = [key for key in ("path", *(box or _CORNERS), "class") if key not in places]
    if len(missing) <= len(_USUAL) / 2:
        raise AnnotationError(f"{where}: the header has no column named {' or '.join(_NAMES[missing[0]].split()[:4])}")
    return None
