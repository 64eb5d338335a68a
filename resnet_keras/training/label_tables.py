"""A table with a row for each image: its path, its class, and perhaps its split."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from resnet_keras.training.listed_images import Finder, Row
from resnet_keras.utils.delimited import DELIMITERS, MOST_TITLE_ROWS, Rows, plain_name, read_text, rows_of
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.images import SUFFIXES
from resnet_keras.utils.splits import split_kind

Groups = dict[str, list[Path]]  # images, by their class

# What a column may be called, without case or punctuation. Names in one text are equally likely, and an earlier text
# wins over a later one.
_COLUMNS = {
    "path": ("path filepath filepaths imagepath imgpath", "filename file imagename image img", "imageid id"),
    "class": ("classname labelname", "label labels class category target", "classid breed species"),
    "split": ("split set subset dataset",),
}


def read_label_table(path: Path) -> dict[str, Groups]:
    """The images of "train", "val" and "test", as far as the table has them. Without splits, the one key is ""."""
    columns, width, lines = _header_and_lines(path)
    rows_by_split: dict[str, list[Row]] = defaultdict(list)
    for number, cells in lines:
        where, cells = f"{path}, line {number}", cells + [""] * (width - len(cells))
        if any(cells[width:]):
            raise AnnotationError(f"{where}: expected {width} fields, but found {len(cells)}: {cells[:10]}")
        cell = {key: cells[index] for key, index in columns.items()}
        if plain_name(cell["path"]) in " ".join(_COLUMNS["path"]).split():  # Joined files repeat their header.
            continue
        split = split_kind(cell["split"]) if "split" in cell else ""
        if split is None:
            raise AnnotationError(f"{where}: the split must be train, val or test, not {cell['split']!r}")
        if cell["path"] and (label := _label(cell["class"], where)):
            rows_by_split[split].append(Row(where, PurePosixPath(cell["path"].replace("\\", "/")), label))
        elif split != "test":  # A competition's test images have no class.
            raise AnnotationError(f"{where}: the row has no {'class' if cell['path'] else 'path'}")
    if not rows_by_split:
        raise AnnotationError(f"{path} lists no images")
    _refuse_two_spellings([row for rows in rows_by_split.values() for row in rows])

    splits: dict[str, Groups] = {split: {} for split in rows_by_split}
    first_rows: dict[Path, tuple[str, Row]] = {}
    finder = Finder(path)
    for split, rows in rows_by_split.items():
        for row, image in zip(rows, finder.images_of(rows, split), strict=True):
            first_split, first = first_rows.setdefault(image.resolve(), (split, row))
            if (first_split, first.label) != (split, row.label):
                raise AnnotationError(f"{row.where}: {image} has another class or split in {first.where}")
            if first is row:
                splits[split].setdefault(row.label, []).append(image)
    return {split: {name: sorted(groups[name]) for name in sorted(groups)} for split, groups in splits.items()}


def _label(cell: str, where: str) -> str:
    """A class's name, whichever way a spreadsheet has written it. Empty for its signs of a missing value."""
    label = unicodedata.normalize("NFKC", cell)
    if any(unicodedata.category(character) == "Cc" for character in label):
        raise AnnotationError(f"{where}: the class {cell!r} has a line break or another control character in it")
    if re.fullmatch(r"\d+(\.0+|(\.\d+)?E\+0\d)", label):
        return f"{float(label):.15g}"
    return "" if re.fullmatch(r"NA|NaN|nan|#?N/A|n/a|#[A-Z/0]+[!?]", label) else label


def _header_and_lines(path: Path) -> tuple[dict[str, int], int, Rows]:
    """The place of each column that we read, the number of all columns, and the rows after any title and header."""
    text = read_text(path)
    for delimiter in DELIMITERS:
        rows = rows_of(text, delimiter, path, fields=2)
        for index, (number, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
            columns = _columns_in(cells, f"{path}, line {number}")
            if {"path", "class"} <= columns.keys():
                return columns, len(cells), rows[index + 1 :]
            if any(PurePosixPath(cell).suffix.lower() in SUFFIXES for cell in cells):
                # A row of several cells above this one may be a header that gives the second column another meaning.
                has_only_titles_above = not any(any(above[1:]) for _, above in rows[:index])
                starts_with_path = PurePosixPath(cells[0]).suffix.lower() in SUFFIXES
                if starts_with_path and len(cells) > 1 and not any(cells[2:]) and has_only_titles_above:
                    return {"path": 0, "class": 1}, 2, rows[index:]
                break
    raise AnnotationError(f"{path} needs a header that names the columns path and label, or just those two columns")


def _columns_in(cells: list[str], where: str) -> dict[str, int]:
    columns = {}
    for key, texts in _COLUMNS.items():
        by_text = ([index for index, cell in enumerate(cells) if plain_name(cell) in text.split()] for text in texts)
        places = next(filter(None, by_text), [])
        if len(places) > 1:
            raise AnnotationError(
                f"{where}: both {cells[places[0]]} and {cells[places[1]]} may be the {key}: rename one"
            )
        if places:
            columns[key] = places[0]
    return columns


def _refuse_two_spellings(rows: list[Row]) -> None:
    """`cat` and `Cat` may be a slip. Single letters, as in a table of handwriting, are surely two classes."""
    first_rows: dict[str, Row] = {}
    for row in rows:
        first = first_rows.setdefault(row.label.casefold(), row)
        if first.label != row.label and len(row.label) > 1:
            raise AnnotationError(
                f"{row.where}: {row.label!r} is spelt {first.label!r} in {first.where}: make them equal, or more unlike"
            )
