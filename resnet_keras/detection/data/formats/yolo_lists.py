"""Which images belong to a YOLO data set, and to which split. An image without a text file has no objects."""

from functools import partial
from pathlib import Path

from resnet_keras.detection.data.finding import find_images
from resnet_keras.detection.data.folder import Folder, split_named_in, without_roles
from resnet_keras.detection.data.formats import yolo, yolo_config
from resnet_keras.detection.data.formats.yolo_config import Config
from resnet_keras.detection.data.records import Record, read_lines
from resnet_keras.detection.data.splitting import UNLISTED, Reader, Selection, by_folder, choose_split, file_for
from resnet_keras.utils.errors import AnnotationError, NoSuchSplitError
from resnet_keras.utils.files import is_hidden
from resnet_keras.utils.images import SUFFIXES, image_files


def is_image_list(path: Path) -> bool:
    """Whether each line of a text file is the path of an image."""
    lines = path.read_bytes().lower().splitlines() if path.suffix.lower() == ".txt" and path.is_file() else []
    filled, suffixes = [line.strip() for line in lines if line.strip()], tuple(suffix.encode() for suffix in SUFFIXES)
    return bool(filled) and all(line.endswith(suffixes) for line in filled)


def select(files: list[Path], folder: Folder, split: str | None, given: Path | None = None) -> Selection:
    """`given` is the config or the list of images that the user named, if they did not name the folder."""
    configs = [given] if given and yolo_config.is_config(given) else list(filter(yolo_config.is_config, folder.files))
    above = [path for whole in folder.wholes for path in sorted(whole.iterdir()) if yolo_config.is_config(path)]
    read = partial(yolo.read, has_keypoints=any(yolo_config.read(path).has_keypoints for path in configs or above))

    named_lists = [path for path in folder.files if split_named_in(path.stem) and is_image_list(path)]
    if given and given not in configs:
        split = choose_split([given.stem], split or given.stem, given)
        images = _listed(given, folder)
    elif config := _with_splits(configs):
        split = choose_split(list(config.splits), split, folder.path)
        images = _of_split(config, split, files, folder)
    elif named_lists:
        listing, split = file_for(split, named_lists, folder.path)
        images = _listed(listing, folder)
    else:
        return _with_bare_images(by_folder(read, files, folder, split), files, folder)

    labelled = _labels_of([image.path for image in images], files, folder, read)
    if not labelled:
        raise AnnotationError(f"{folder.path} has no YOLO text file for any image of the split {split}")
    unlisted = len({path.absolute() for path in files} - {record.source.absolute() for record in labelled.values()})
    records = {image.path: labelled.get(image.path, image) for image in images}
    return Selection(list(records.values()), split, {UNLISTED: unlisted} if unlisted else {})


def _with_splits(paths: list[Path]) -> Config | None:
    configs = [(path, config) for path in paths if (config := yolo_config.read(path)).splits]
    for path, config in configs[1:]:
        if (config.root, config.splits) != (configs[0][1].root, configs[0][1].splits):
            raise AnnotationError(f"both {configs[0][0]} and {path} say what the splits are: give one of them")
    return configs[0][1] if configs else None


def _of_split(config: Config, split: str, files: list[Path], folder: Folder) -> list[Record]:
    """The images in the folders and lists that a config names, each without objects so far."""
    places = {entry: yolo_config.follow(entry, config.root) for own in config.splits.values() for entry in own}
    images = []
    for entry in config.splits[split]:
        if (place := places[entry]) is None:
            raise NoSuchSplitError(f"{entry}, which the data set in {config.root} names as {split}, is not there")
        if place.is_file():
            images += _listed(place, folder)
            continue
        inner = {other for other in places.values() if other and place in other.parents}  # as `images/test` is
        images += [_without_objects(path) for path in sorted(image_files(place)) if inner.isdisjoint(path.parents)]
        for path in files:
            is_orphan = folder.images and not folder.is_named_after_image(path)
            if is_orphan and without_roles(path.parent) == without_roles(place):
                raise AnnotationError(f"{path}: there is no image of that name in {place}")
    return images


def _listed(listing: Path, folder: Folder) -> list[Record]:
    records = [Record(listing, where, line) for where, line in read_lines(listing)]
    find_images(records, folder)
    return records


def _labels_of(images: list[Path], files: list[Path], folder: Folder, read: Reader) -> dict[Path, Record]:
    """YOLO's own tools look in `labels` for what is in `images`, or beside it. Other text files are matched by name."""
    labelled = {}
    for image in images:
        in_labels = Path("/labels/".join(image.absolute().as_posix().rsplit("/images/", 1)))
        if path := next((txt for place in (in_labels, image) if (txt := place.with_suffix(".txt")).is_file()), None):
            (labelled[image],) = read(path)
            labelled[image].path = image

    left = {image.resolve(): image for image in images if image not in labelled}
    names = {name.casefold() for image in left.values() for name in (image.stem, image.name)}
    others = [record for path in files if path.stem.casefold() in names for record in read(path)]
    find_images(others, folder)
    return labelled | {left[path]: record for record in others if (path := record.path.resolve()) in left}


def _with_bare_images(selection: Selection, files: list[Path], folder: Folder) -> Selection:
    """Add the images that lie beside labelled ones, unless their folder holds other splits too."""
    homes = {record.path.parent for record in selection.records if record.path.is_file()}
    of_others = {path.stem for path in files} - {record.source.stem for record in selection.records}
    own_homes = [home for home in sorted(homes) if not selection.others or split_named_in(*folder.parts_of(home))]
    taken = {(record.path.parent, record.path.stem) for record in selection.records}
    beside = (path for home in own_homes for path in sorted(home.iterdir()) if path.suffix.lower() in SUFFIXES)
    unlabelled = (path for path in beside if (path.parent, path.stem) not in taken and path.stem not in of_others)
    bare = (path for path in unlabelled if not is_hidden(path))
    return selection._replace(records=[*selection.records, *map(_without_objects, bare)])


def _without_objects(image: Path) -> Record:
    record = Record(image, str(image), image.name)
    record.path = image
    return record
