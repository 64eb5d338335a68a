"""Which images belong to a YOLO data set, and to which split. An image without a text file has no objects."""

from functools import partial
from pathlib import Path, PurePosixPath

from resnet_keras.detection.data.finding import find_images
from resnet_keras.detection.data.folder import Folder, split_named_in
from resnet_keras.detection.data.formats import yolo, yolo_config
from resnet_keras.detection.data.formats.yolo_config import Config
from resnet_keras.detection.data.records import Record, read_lines
from resnet_keras.detection.data.splitting import UNLISTED, Selection, by_folder, choose_split
from resnet_keras.utils.errors import AnnotationError, NoSuchSplitError
from resnet_keras.utils.files import is_hidden
from resnet_keras.utils.images import SUFFIXES, image_files


def is_image_list(path: Path) -> bool:
    """Whether each line of a text file is the path of an image."""
    lines = read_lines(path) if path.suffix.lower() == ".txt" else []
    return bool(lines) and all(PurePosixPath(line).suffix.lower() in SUFFIXES for _, line in lines)


def select(files: list[Path], folder: Folder, split: str | None, given: Path | None = None) -> Selection:
    """`given` is the config or the list of images that the user named, if they did not name the folder."""
    config = _config(files, folder, given)
    read = partial(yolo.read, has_keypoints=config.has_keypoints)
    if not config.splits:
        selection = by_folder(read, files, folder, split)
        homes = sorted({record.path.parent for record in selection.records if record.path.is_file()})
        beside = (path for home in homes for path in sorted(home.iterdir()) if path.suffix.lower() in SUFFIXES)
        stems = {(record.path.parent, record.path.stem) for record in selection.records}
        bare = (path for path in beside if (path.parent, path.stem) not in stems and not is_hidden(path))
        return selection._replace(records=[*selection.records, *map(_without_objects, bare)])

    is_one_list = given is not None and not yolo_config.is_config(given)
    split = choose_split(list(config.splits), split or (given.stem if given and is_one_list else None), folder.path)
    listed = [record for entry in config.splits[split] for record in _images_of(entry, config.root, folder)]
    stems_listed = {record.path.stem.casefold() for record in listed}
    labelled = [record for path in files if path.stem.casefold() in stems_listed for record in read(path)]
    find_images(labelled, folder)
    by_image = {record.path.resolve(): record for record in labelled}
    records = {record.path.resolve(): by_image.get(record.path.resolve(), record) for record in listed}
    if not (with_labels := len(records.keys() & by_image.keys())):
        raise AnnotationError(f"{folder.path} has no YOLO text file for any image of the split {split}")
    return Selection(list(records.values()), split, {UNLISTED: len(files) - with_labels} if files[with_labels:] else {})


def _config(files: list[Path], folder: Folder, given: Path | None) -> Config:
    """The one that the user gave, or that the folder holds. Else the splits are lists such as `train.txt`."""
    if given:
        is_config = yolo_config.is_config(given)
        return yolo_config.read(given) if is_config else Config(given.parent, {given.stem: [given.name]}, {})
    configs = {path: yolo_config.read(path) for path in folder.files if yolo_config.is_config(path)}
    with_splits = [(path, config) for path, config in configs.items() if config.splits]
    for path, config in with_splits[1:]:
        if config.splits != with_splits[0][1].splits:
            raise AnnotationError(f"both {with_splits[0][0]} and {path} say what the splits are: give one of them")
    if with_splits:
        return with_splits[0][1]

    splits: dict[str, list[str]] = {}
    for path in sorted(set(folder.files) - set(files)):
        if (name := split_named_in(path.stem)) and is_image_list(path):
            splits.setdefault(name, []).append(str(path.absolute()))
    return Config(folder.path, splits, {}, any(config.has_keypoints for config in configs.values()))


def _images_of(entry: str, root: Path, folder: Folder) -> list[Record]:
    """The images in a folder or a list that a config names, each without objects so far."""
    path = _follow(entry, root)
    if path.is_dir():
        return [_without_objects(image) for image in sorted(image_files(path))]
    records = [Record(path, where, line) for where, line in read_lines(path)]
    find_images(records, folder)
    return records


def _follow(entry: str, root: Path) -> Path:
    """Configs keep the paths of other computers, and Roboflow's begin with a stray `../`, so the longest end counts."""
    stated = PurePosixPath(entry.replace("\\", "/"))
    ends = [stated.parts[start:] for start in range(len(stated.parts))]
    # The end of `valid/images` that has lost the split's name would be another folder.
    own_ends = [end for end in ends if split_named_in(*reversed(end)) == split_named_in(*reversed(stated.parts))]
    inside = [root.joinpath(*end) for end in own_ends if ".." not in end and end[0] != "/"]
    if found := next((path for path in (*inside, root / stated) if path.exists()), None):
        return found
    raise NoSuchSplitError(f"{entry}, which the data set in {root} names as a split, is not there")


def _without_objects(image: Path) -> Record:
    record = Record(image, str(image), image.name)
    record.path = image
    return record
