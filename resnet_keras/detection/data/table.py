"""Delimited text: CSV with a header, by column name, or keras-frcnn's `path,x1,y1,x2,y2,class` lines."""

import csv
import io
import re
from pathlib import Path

from resnet_keras.detection.data.decimals import decimal_mark, localised_numbers
from resnet_keras.detection.data.records import (
    Box,
    Record,
    Selection,
    find_image,
    is_set,
    label_of,
    same_split,
    select_split,
)
from resnet_keras.utils.errors import AnnotationError

# Names as they are after dropping case and punctuation, the likeliest first.
_COLUMNS = {
    "path": "path filepath imagepath filename imagename imagenames file image img imageid",
    "x1": "x1 xmin left",
    "y1": "y1 ymin top",
    "x2": "x2 xmax right",
    "y2": "y2 ymax bottom",
    "class": "class classname label labelname category categoryname celltype type name",
    "difficult": "difficult",
    "split": "split set subset",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
_CORNERS = ("x1", "y1", "x2", "y2")
_NEEDED = ("path", *_CORNERS, "class")
Rows = list[tuple[int, list[str]]]  # with their line numbers


def read(path: Path, split: str | None) -> Selection:
    columns, width, delimiter, lines = _layout(path)
    rows = []
    for number, cells in lines:
        where = f"{path}, line {number}"
        if len(cells) <= max(columns[key] for key in _NEEDED) or any(cells[width:]):
            raise AnnotationError(f"{where}: expected {width} fields, but found {len(cells)}: {cells[:10]}")
        if _header(cells) != columns:  # Files that were joined end to end repeat their header.
            rows.append((where, {key: cells[index] for key, index in columns.items() if index < len(cells)}))

    mark = decimal_mark((row[key] for _, row in rows for key in _CORNERS), delimiter)
    records: dict[str, Record] = {}
    for where, row in rows:
        if row["path"] not in records:
            records[row["path"]] = Record(find_image(row["path"], path.parent), where, split=row.get("split"))
        record = records[row["path"]]
        if not same_split(record.split or "", row.get("split", "")):
            raise AnnotationError(f"{where}: {row['path']} is in two splits, {record.split!r} and {row.get('split')!r}")
        if any(row[key] for key in (*_CORNERS, "class")):  # a path alone is an image without objects
            corners = localised_numbers([row[key] for key in _CORNERS], mark, where)
            record.boxes.append(Box(corners, label_of(row["class"], where), is_set(row.get("difficult"))))
            if row.get("width") and row.get("height"):
                size = localised_numbers([row["width"], row["height"]], mark, where)
                record.size = _image_size(size, corners) or record.size
    return select_split(list(records.values()), split, path)


def _image_size(size: list[float], corners: list[float]) -> tuple[float, ...] | None:
    """Columns called width and height give the image's size, unless they repeat the box's."""
    x1, y1, x2, y2 = corners
    return None if abs(size[0] - (x2 - x1)) <= 1 and abs(size[1] - (y2 - y1)) <= 1 else tuple(size)


def _layout(path: Path) -> tuple[dict[str, int], int, str, Rows]:
    """Each column's index, their number, the delimiter, and the rows after any title and header."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AnnotationError(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from error
    for delimiter in ",;\t|":
        rows = _rows(text, delimiter, path)
        for index, (number, cells) in enumerate(rows[:20]):
            columns = _header(cells)
            if missing := [key for key in _NEEDED if key not in columns]:
                if len(columns.keys() - {"width", "height"}) >= 3:
                    names = " or ".join(_COLUMNS[missing[0]].split()[:4])
                    raise AnnotationError(f"{path}, line {number}: the header has no column named {names}")
            else:
                return columns, len(cells), delimiter, rows[index + 1 :]
            if len(cells) > 1 and re.search(r"\.[A-Za-z]{3,4}$", cells[0]):
                if any(len([cell for cell in before if cell]) > 4 for _, before in rows[:index]):
                    raise AnnotationError(f"{path}, line {rows[index - 1][0]}: name the columns {', '.join(_NEEDED)}")
                return {key: position for position, key in enumerate(_NEEDED)}, len(_NEEDED), delimiter, rows[index:]
    raise AnnotationError(f"{path} has neither a header that names {', '.join(_NEEDED)}, nor lines of those six")


def _rows(text: str, delimiter: str, path: Path) -> Rows:
    """The rows that are not empty."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, number = [], 1
    try:
        for cells in reader:
            # A note may span lines, but a cell that holds a further row's worth of delimiters has swallowed that row.
            if any(cell.partition("\n")[2].count(delimiter) >= len(_NEEDED) - 1 for cell in cells):
                raise csv.Error("a quote opens here, and is not closed before the next rows")
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append((number, stripped))
            number = reader.line_num + 1
    except csv.Error as error:
        cause = (
            "a quote opens here, and is never closed" if reader.line_num > number and "limit" in str(error) else error
        )
        raise AnnotationError(f"{path}, line {number}: {cause}") from error
    return rows


def _header(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = {key: [name for name in aliases.split() if name in names] for key, aliases in _COLUMNS.items()}
    return {key: names.index(present[0]) for key, present in found.items() if present}
