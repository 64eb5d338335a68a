"""Delimited text: CSV with a header, by column name, or keras-frcnn's `path,x1,y1,x2,y2,class` lines."""

import csv
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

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
from resnet_keras.utils.images import SUFFIXES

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
_MOST_TITLE_ROWS, _MOST_CELLS_IN_A_TITLE = 20, 4
_ENDS_IN_EXTENSION = re.compile(r"\.[A-Za-z]{3,4}$")


class _Table(NamedTuple):
    columns: dict[str, int]  # the index of each column that we know, by its key in _COLUMNS
    width: int  # the number of all columns
    delimiter: str
    rows: Rows  # those after any title and header


def read(path: Path, split: str | None) -> Selection:
    columns, width, delimiter, lines = _read_table(path)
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
        if any("\n" in cell for cell in row.values()):
            raise AnnotationError(f"{where}: a quote opens here, and is not closed before the next rows")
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
    # A box's size may be rounded, and may count both of its edges.
    return None if np.allclose(size, (x2 - x1, y2 - y1), atol=2) else tuple(size)


def _read_table(path: Path) -> _Table:
    """The first delimiter under which the file has a header, or a line that starts with an image's name."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AnnotationError(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from error
    for delimiter in ",;\t|":
        if table := _skip_title(_rows(text, delimiter, path), delimiter, path):
            return table
    raise AnnotationError(f"{path} has neither a header that names {', '.join(_NEEDED)}, nor lines of those six")


def _skip_title(rows: Rows, delimiter: str, path: Path) -> _Table | None:
    """The table from its header, or else from its first line of data, on. None if neither is near the top."""
    for index, (number, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
        if _is_header(cells, f"{path}, line {number}"):
            return _Table(_header(cells), len(cells), delimiter, rows[index + 1 :])
        if len(cells) > 1 and _ENDS_IN_EXTENSION.search(cells[0]):
            # Without a header, the columns are keras-frcnn's. But a wide row above may be a header that we cannot read.
            if any(sum(map(bool, above)) > _MOST_CELLS_IN_A_TITLE for _, above in rows[:index]):
                raise AnnotationError(f"{path}, line {rows[index - 1][0]}: name the columns {', '.join(_NEEDED)}")
            for title_number, title in rows[:index]:
                if _starts_with_image(title[0]):
                    raise AnnotationError(f"{path}, line {title_number}: expected {len(_NEEDED)} fields, not {title}")
            columns = {key: position for position, key in enumerate(_NEEDED)}
            return _Table(columns, len(_NEEDED), delimiter, rows[index:])
    return None


def _starts_with_image(text: str) -> bool:
    """Whether a line is data that lacks its delimiters, and so must not be skipped as a title."""
    return any(Path(word).suffix.lower() in SUFFIXES for word in text.split()[:1])


def _is_header(cells: list[str], where: str) -> bool:
    """Whether a row names all the columns that are needed. One that names a good part of them is an error."""
    named = _header(cells).keys() - {"width", "height"}
    missing = [key for key in _NEEDED if key not in named]
    if missing and len(named) >= len(_NEEDED) / 2:
        usual_names = _COLUMNS[missing[0]].split()[:4]
        raise AnnotationError(f"{where}: the header has no column named {' or '.join(usual_names)}")
    if not missing and _plain(cells[_header(cells)["class"]]) == "type" and "name" in map(_plain, cells):
        raise AnnotationError(f"{where}: either type or name could hold the class: call that column class")
    return not missing


def _plain(name: str) -> str:
    """A column's name without case and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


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
    """The index of each known column that these cells name."""
    names = [_plain(cell) for cell in cells]
    found = {key: [name for name in aliases.split() if name in names] for key, aliases in _COLUMNS.items()}
    return {key: names.index(present[0]) for key, present in found.items() if present}
