"""The rows of a CSV file, or of one with another delimiter."""

import csv
import io
import re
from pathlib import Path

from resnet_keras.utils.errors import AnnotationError

Rows = list[tuple[int, list[str]]]  # with their line numbers
DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 20


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise AnnotationError(f"{path} is not UTF-8 text (at byte {error.start}): save it as UTF-8") from error


def plain_name(cell: str) -> str:
    """A column's name without case or punctuation."""
    return re.sub(r"[\W_]", "", cell.lower())


def rows_of(text: str, delimiter: str, path: Path, fields: int) -> Rows:
    """The rows that are not empty. Each row of data has at least so many `fields`."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows, number = [], 1
    try:
        for cells in reader:
            # A note may span lines, but a cell that holds a further row's worth of delimiters has swallowed that row.
            if any(cell.partition("\n")[2].count(delimiter) >= fields - 1 for cell in cells):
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
