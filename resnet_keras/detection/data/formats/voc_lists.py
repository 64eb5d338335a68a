"""The splits of Pascal VOC: lists in the `ImageSets` beside `Annotations`, for one year or a whole VOCdevkit."""

from collections import defaultdict
from pathlib import Path

from resnet_keras.detection.data.finding import find_images
from resnet_keras.detection.data.folder import Folder, is_for_labels
from resnet_keras.detection.data.formats import voc
from resnet_keras.detection.data.records import read_lines
from resnet_keras.detection.data.splitting import UNLISTED, Selection, by_folder, choose_split
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import is_hidden


def select(files: list[Path], folder: Folder, split: str | None) -> Selection:
    by_home = defaultdict(list)
    for path in files:
        by_home[_home_of(path, folder)].append(path)
    lists = {home: _lists_in(home.parent if is_for_labels(home.name) else home) for home in by_home}
    # Where there is an `Annotations`, the lists are about that, and not about files that lie loose beside it.
    lists |= {home.parent: {} for home in by_home if is_for_labels(home.name)}
    if not any(lists.values()):
        return by_folder(voc.read, files, folder, split)

    split = choose_split(list({name for own in lists.values() for name in own}), split, folder.path)
    chosen = [path for home, own in by_home.items() for path in _listed(lists[home].get(split), own, home)]
    records = [record for path in chosen for record in voc.read(path)]
    find_images(records, folder)
    unlisted = len(files) - len(chosen)
    return Selection(records, split, {UNLISTED: unlisted} if unlisted else {})


def _home_of(path: Path, folder: Folder) -> Path:
    """The `Annotations` that a file is in, or else its own folder."""
    above = path.absolute().parents[: len(folder.parts_of(path))]
    return next((parent for parent in reversed(above) if is_for_labels(parent.name)), above[0])


def _lists_in(year: Path) -> dict[str, Path]:
    if (image_sets := _child(year, "imagesets")) == year:
        return {}
    files = sorted(_child(image_sets, "main").iterdir())
    return {path.stem: path for path in files if path.suffix.lower() == ".txt" and not is_hidden(path)}


def _child(folder: Path, name: str) -> Path:
    """A subfolder in any letter case, or else the folder itself."""
    return next((path for path in folder.iterdir() if path.name.lower() == name and path.is_dir()), folder)


def _listed(listing: Path | None, files: list[Path], folder: Path) -> list[Path]:
    """The files that a split's list names, by their stems or by their paths within `folder`."""
    by_path, by_stem = defaultdict(list), defaultdict(list)
    for path in files:
        by_path[path.absolute().relative_to(folder).with_suffix("").as_posix()].append(path)
        by_stem[path.stem].append(path)

    def look_up(line: str) -> list[Path]:
        """A line may add the image's extension, or a flag after a space. An exact path wins over a bare stem."""
        first_word = Path(line.split()[0])
        without_extension = (first_word.parent / first_word.stem).as_posix()
        exact = by_path.get(line) or by_path.get(without_extension)
        return exact or by_stem.get(line) or by_stem.get(first_word.stem, [])

    chosen = []
    for where, line in read_lines(listing) if listing else ():
        found = look_up(line.replace("\\", "/"))
        if len(found) != 1:
            problem = f"both {found[0]} and {found[1]} could be" if found else "there is no annotation file for"
            raise AnnotationError(f"{where}: {problem} {line}")
        chosen += found
    return list(dict.fromkeys(chosen))
