"""Delimited text: CSV with a header, by column name, or keras-frcnn's `path,x1,y1,x2,y2,class` lines."""

import csv
import io
import re
from pathlib import Path

from resnet_keras.detection.formats.records import Box, Record, choose_split, find_image, is_set, label_of, numbers
from resnet_keras.errors import AnnotationError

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
}
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")  # 1,234 could be either, and is refused
_CORNERS = ("x1", "y1", "x2", "y2")
_NEEDED = ("path", *_CORNERS, "class")
Rows = list[tuple[int, list[str]]]  # with their line numbers


def read(path: Path, split: str | None) -> list[Record]:
    columns, width, rows = _layout(path)
    records: dict[str, Record] = {}
    for number, cells in rows:
        where = f"{path}, line {number}"
        if len(cells) <= max(columns[key] for key in _NEEDED) or any(cells[width:]):
            raise AnnotationError(f"{where}: expected {width} fields, but found {len(cells)}: {cells[:10]}")
        row = {key: cells[index] for key, index in columns.items() if index < len(cells)}
        if _header(cells) == columns:
            continue  # files were joined end to end
        if row["path"] not in records:
            records[row["path"]] = Record(find_image(row["path"], path.parent), where, split=row.get("split"))
        if records[row["path"]].split != row.get("split"):
            raise AnnotationError(f"{where}: {row['path']} is in two splits")
        if any(row[key] for key in (*_CORNERS, "class")):  # a path alone is an image without objects
            corners = numbers([_DECIMAL_COMMA.sub(".", row[key]) for key in _CORNERS], where)
            records[row["path"]].boxes.append(Box(corners, label_of(row["class"], where), is_set(row.get("difficult"))))
    if split or "split" in columns:
        chosen = choose_split(list({record.split for record in records.values() if record.split}), split, path)
        return [record for record in records.values() if (record.split or "").lower() == chosen.lower()]
    return list(records.values())


def _layout(path: Path) -> tuple[dict[str, int], int, Rows]:
    """Each column's index, their number, and the rows after any title and header."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AnnotationError(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from error
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
            rows = [(number, cells) for number, cells in stripped if any(cells)]
        except csv.Error as error:
            raise AnnotationError(f"{path}, line {reader.line_num}: {error}") from error
        for index, (number, cells) in enumerate(rows[:20]):
            columns = _header(cells)
            if missing := [key for key in _NEEDED if key not in columns]:
                if len(columns) >= 3:
                    names = " or ".join(_COLUMNS[missing[0]].split()[:4])
                    raise AnnotationError(f"{path}, line {number}: the header has no column named {names}")
            else:
                return columns, len(cells), rows[index + 1 :]
            if len(cells) > 1 and re.search(r"\.[A-Za-z]{3,4}$", cells[0]):
                if any(len([cell for cell in before if cell]) > 4 for _, before in rows[:index]):
                    raise AnnotationError(f"{path}, line {rows[index - 1][0]}: name the columns {', '.join(_NEEDED)}")
                return {key: position for position, key in enumerate(_NEEDED)}, len(_NEEDED), rows[index:]
    raise AnnotationError(f"{path} has neither a header that names {', '.join(_NEEDED)}, nor lines of those six")


def _header(cells: list[str]) -> dict[str, int]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = {key: [name for name in aliases.split() if name in names] for key, aliases in _COLUMNS.items()}
    return {key: names.index(present[0]) for key, present in found.items() if present}
