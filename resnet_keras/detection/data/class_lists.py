"""The names of classes that annotations know only by number."""

import re
from functools import cache
from pathlib import Path

from resnet_keras.detection.data.folder import Folder
from resnet_keras.detection.data.formats import yolo_config
from resnet_keras.detection.data.records import Record, read_lines
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import is_hidden

_LIST = re.compile(r".*\.(names|labels)|(.*classes|class[-_]?(names|list)|label[-_]?(s|list|map)|names)\.txt", re.I)
_FOR_SETTINGS = ("cfg", "config", "configs", "data", "model_data")

Lists = dict[Path, dict[int, str]]  # each file's names, by their numbers


def is_class_list(path: Path) -> bool:
    return bool(_LIST.fullmatch(path.name)) and path.is_file()


def name_classes(records: list[Record], folder: Folder, config: Path | None = None) -> None:
    """Put names in the place of numbers. Without any list, the numbers stay. A `config` that has names settles it."""
    sources, given = {record.source.absolute() for record in records}, _read([config] if config else [])

    def lists_among(paths: list[Path]) -> Lists:
        return _read([path for path in paths if not is_hidden(path) and path.absolute() not in sources])

    @cache
    def lists_in(home: Path) -> Lists:
        return lists_among(sorted(home.iterdir()))

    @cache
    def lists_for(home: Path) -> Lists:
        """All from that folder up to the data set's. Failing those, the ones among its settings."""
        if not home.absolute().is_relative_to(folder.path.absolute()):  # Its config has brought these labels in.
            home = folder.path
        upwards = [home.absolute(), *home.absolute().parents][: len(folder.parts_of(home)) + 1]
        on_the_way = {path: names for level in (*upwards, *folder.wholes) for path, names in lists_in(level).items()}
        return on_the_way or lists_among(list(filter(_is_among_settings, folder.files)))

    for record in records:
        if record.has_class_numbers and (lists := given or lists_for(record.source.parent)):
            record.boxes = [box._replace(label=_name(int(box.label), lists, record.where)) for box in record.boxes]


def _is_among_settings(path: Path) -> bool:
    return path.parent.name.lower() in _FOR_SETTINGS or yolo_config.is_config(path)


def _read(paths: list[Path]) -> Lists:
    lists = {path: dict(enumerate(line for _, line in read_lines(path))) for path in paths if is_class_list(path)}
    configs = (path for path in paths if yolo_config.is_config(path))
    return lists | {path: names for path in configs if (names := yolo_config.read(path).names)}


def _name(number: int, lists: Lists, where: str) -> str:
    (path, names), *others = lists.items()
    for other_path, other_names in others:
        if names.get(number) != other_names.get(number):
            raise AnnotationError(
                f"{where}: class {number} is {names.get(number)!r} in {path}, but {other_names.get(number)!r} in "
                f"{other_path}: move the wrong list away"
            )
    if number not in names:
        raise AnnotationError(f"{where}: there is no class {number} among the {len(names)} in {path}, counted from 0")
    return names[number]
