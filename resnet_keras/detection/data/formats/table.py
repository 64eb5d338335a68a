"""Delimited text: CSV with a header, by column name, or keras-frcnn's `path,x1,y1,x2,y2,class` lines."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from resnet_keras.detection.data.formats.columns import HEADERLESS, Columns, columns_in, header_of
from resnet_keras.detection.data.formats.decimals import decimal_mark, localised_numbers
from resnet_keras.detection.data.records import Box, Record, is_set, label_of
from resnet_keras.detection.data.splitting import same_split
from resnet_keras.utils.delimited import DELIMITERS, MOST_TITLE_ROWS, Rows, read_text, rows_of
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.images import SUFFIXES

_MOST_CELLS_IN_A_TITLE = 4
_ENDS_IN_EXTENSION = re.compile(r"\.[A-Za-z]{3,4}$")
_FIELDS = len(HEADERLESS.places)


class _Table(NamedTuple):
    columns: Columns
    width: int  # the number of all columns
    delimiter: str
    rows: Rows  # those after any title and header


def recognises(content: bytes) -> bool:
    """Whether one of the first lines names an image's and a box's columns, or has an image's name and four numbers."""
    for line in content[:10_000].decode(errors="replace").splitlines()[:MOST_TITLE_ROWS]:
        cells = [cell.strip(' "') for cell in re.split(f"[{DELIMITERS}]", line)]
        named = columns_in(cells)
        is_data = len(cells) >= _FIELDS and _ENDS_IN_EXTENSION.search(cells[0]) and cells[1][:1].isdigit()
        if is_data or ("path" in named and named.keys() & {"x1", "x", "centre x", "bbox"}):
            return True
    return False


def read(path: Path) -> list[Record]:
    columns, width, delimiter, lines = _read_table(path)
    rows, last_needed = [], max(columns.places[key] for key in ("path", *columns.box, "class"))
    for number, cells in lines:
        where = f"{path}, line {number}"
        if len(cells) <= last_needed or any(cells[width:]):
            raise AnnotationError(f"{where}: expected {width} fields, but found {len(cells)}: {cells[:10]}")
        if columns_in(cells) != columns.places:  # Files that were joined end to end repeat their header.
            rows.append((where, {key: cells[index] for key, index in columns.places.items() if index < len(cells)}))

    mark = decimal_mark((row[key] for _, row in rows for key in columns.box), delimiter)
    records: dict[str, Record] = {}
    for where, row in rows:
        if any("\n" in cell for cell in row.values()):
            raise AnnotationError(f"{where}: a quote opens here, and is not closed before the next rows")
        if row["path"] not in records:
            records[row["path"]] = Record(path, where, row["path"], split=row.get("split"))
        record = records[row["path"]]
        if not same_split(record.split or "", row.get("split", "")):
            raise AnnotationError(f"{where}: {row['path']} is in two splits, {record.split!r} and {row.get('split')!r}")
        if any(row[key] for key in (*columns.box, "class")):  # a path alone is an image without objects
            corners = columns.to_corners(*localised_numbers([row[key] for key in columns.box], mark, where))
            record.boxes.append(Box(corners, label_of(row["class"], where), is_set(row.get("difficult"))))
            if all(size := [row.get(key, "") for key in columns.image_size]):
                record.size = _image_size(localised_numbers(size, mark, where), corners) or record.size

    # Without a header, fractions might be centres and sizes as well as corners.
    if columns is not HEADERLESS and all(max(box.corners) <= 1.5 for one in records.values() for box in one.boxes):
        for record in records.values():
            record.in_fractions, record.size = True, None
    return list(records.values())


def _image_size(size: list[float], corners: list[float]) -> tuple[float, ...] | None:
    """Columns called width and height give the image's size, unless they repeat the box's."""
    x1, y1, x2, y2 = corners
    # A box's size may be rounded, and may count both of its edges.
    return None if np.allclose(size, (x2 - x1, y2 - y1), atol=2) else tuple(size)


def _read_table(path: Path) -> _Table:
    """The first delimiter under which the file has a header, or a line that starts with an image's name."""
    text = read_text(path)
    for delimiter in DELIMITERS:
        if table := _skip_title(rows_of(text, delimiter, path, _FIELDS), delimiter, path):
            return table
    raise AnnotationError(
        f"{path} has neither a header that names {', '.join(HEADERLESS.places)}, nor lines of those six"
    )


def _skip_title(rows: Rows, delimiter: str, path: Path) -> _Table | None:
    """The table from its header, or else from its first line of data, on. None if neither is near the top."""
    for index, (number, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
        if columns := header_of(cells, f"{path}, line {number}"):
            return _Table(columns, len(cells), delimiter, rows[index + 1 :])
        if len(cells) > 1 and _ENDS_IN_EXTENSION.search(cells[0]):
            # Without a header, the columns are keras-frcnn's. But a wide row above may be a header that we cannot read.
            if any(sum(map(bool, above)) > _MOST_CELLS_IN_A_TITLE for _, above in rows[:index]):
                raise AnnotationError(
                    f"{path}, line {rows[index - 1][0]}: name the columns {', '.join(HEADERLESS.places)}"
                )
            for title_number, title in rows[:index]:
                if _starts_with_image(title[0]):
                    raise AnnotationError(f"{path}, line {title_number}: expected {_FIELDS} fields, not {title}")
            return _Table(HEADERLESS, _FIELDS, delimiter, rows[index:])
    return None


def _starts_with_image(text: str) -> bool:
    """Whether a line is data that lacks its delimiters, and so must not be skipped as a title."""
    return any(Path(word).suffix.lower() in SUFFIXES for word in text.split()[:1])
