"""Pascal VOC: a folder of XML files, or a VOCdevkit of such folders."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from resnet_keras.detection.data.records import (
    Box,
    Record,
    Selection,
    choose_split,
    is_set,
    label_of,
    numbers,
    select_split,
)
from resnet_keras.utils.errors import AnnotationError
from resnet_keras.utils.files import files_below, is_hidden
from resnet_keras.utils.images import SUFFIXES, image_files
from resnet_keras.utils.splits import split_kind, split_kind_within


def _child(folder: Path, name: str) -> Path:
    """A subfolder in any letter case, or else the folder itself."""
    return next((path for path in folder.iterdir() if path.name.lower() == name and path.is_dir()), folder)


def _by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    files = (path for path in sorted(folder.iterdir()) if path.suffix.lower() == suffix)
    return {path.stem: path for path in files if not is_hidden(path)}


def _xml_files(root: Path) -> list[Path]:
    """Those in `Annotations` and below it. Without such a folder, some must lie in the root itself."""
    folder = _child(root, "annotations")
    if folder == root and not _by_stem(root, ".xml"):
        return []
    return sorted(path for path in files_below(folder) if path.suffix.lower() == ".xml")


def roots_in(folder: Path) -> list[Path]:
    if _xml_files(folder):
        return [folder]
    years = (path for path in sorted(_child(folder, "vocdevkit").iterdir()) if path.is_dir())
    return [year for year in years if _child(year, "annotations") != year and roots_in(year)]


def read(folder: Path, split: str | None) -> Selection:
    roots = roots_in(folder)
    lists = {root: _split_lists(root) for root in roots}
    if not any(lists.values()):
        records = [record for root in roots for record in _records(root, _xml_files(root))]
        _take_splits_from_folders(records, folder)
        return select_split(records, split, folder)

    split = choose_split(list({name for own in lists.values() for name in own}), split, roots[0])
    records, unlisted = [], 0
    for root in roots:
        files = _xml_files(root)
        chosen = _listed(lists[root].get(split), files, _child(root, "annotations"))
        records += _records(root, chosen)
        unlisted += len(files) - len(chosen)
    return Selection(records, split, {"other lists or none": unlisted} if unlisted else None)


def _take_splits_from_folders(records: list[Record], folder: Path) -> None:
    """Without lists, the XML files' folders may be the splits, as in `train/annotations` or `Annotations/val`."""

    def kinds(kind_of: Callable[[str], str | None]) -> list[str | None]:
        paths = (Path(record.where).parent.relative_to(folder) for record in records)
        return [next(filter(None, map(kind_of, path.parts)), None) for path in paths]

    # A name such as `test_rig` counts as a split only if all the others are splits too.
    splits = kinds(split_kind_within)
    if None in splits:
        splits = kinds(split_kind)
    if set(splits) != {"train", None}:  # With no other split beside it, `train` is a class or a place.
        for record, split in zip(records, splits, strict=True):
            record.split = split


def _split_lists(root: Path) -> dict[str, Path]:
    folder = _child(root, "imagesets")
    return {} if folder == root else _by_stem(_child(folder, "main"), ".txt")


def _listed(listing: Path | None, files: list[Path], folder: Path) -> list[Path]:
    """The files that a split's list names, by their stems or by their paths within `folder`."""
    by_path, by_stem = defaultdict(list), defaultdict(list)
    for path in files:
        by_path[path.relative_to(folder).with_suffix("").as_posix()].append(path)
        by_stem[path.stem].append(path)

    def look_up(line: str) -> list[Path]:
        """A line may add the image's extension, or a flag after a space. An exact path wins over a bare stem."""
        first_word = Path(line.split()[0])
        without_extension = (first_word.parent / first_word.stem).as_posix()
        exact = by_path.get(line) or by_path.get(without_extension)
        return exact or by_stem.get(line) or by_stem.get(first_word.stem, [])

    chosen = []
    for number, line in enumerate(listing.read_text("utf-8-sig").splitlines() if listing else [], 1):
        if name := line.strip().replace("\\", "/"):
            found = look_up(name)
            if len(found) != 1:
                problem = f"both {found[0]} and {found[1]} could be" if found else "there is no annotation file for"
                raise AnnotationError(f"{listing}, line {number}: {problem} {name}")
            chosen += found
    return list(dict.fromkeys(chosen))


def _records(root: Path, files: list[Path]) -> list[Record]:
    annotations = _child(root, "annotations")
    pictures = _child(root, "jpegimages") if _child(root, "jpegimages") != root else _child(root, "images")
    by_stem = defaultdict(list)
    for image in sorted(image_files(pictures)):
        by_stem[image.stem.lower()].append(image)

    records: dict[Path, Record] = {}
    for path in files:
        record, subfolder = _record(path), path.parent.relative_to(annotations)
        record.path = _image_of(path, record.path.name, by_stem, homes=(pictures / subfolder, path.parent, pictures))
        if (first := records.setdefault(record.path, record)) is not record:
            raise AnnotationError(f"both {first.where} and {path} describe {record.path}: is an image missing?")
    return list(records.values())


class _Match(NamedTuple):
    """How well an image fits an XML file. Matches are compared field by field, so an earlier field counts more."""

    has_both_names: bool  # the XML file's own, and the one in its <filename>
    nearness: int  # 0 in the likeliest folder, and less in others
    was_renamed_with_xml: bool  # It has the XML file's name and the stated extension, so <filename> is just stale.
    has_either_name: bool


def _image_of(xml: Path, filename: str, by_stem: dict[str, list[Path]], homes: tuple[Path, ...]) -> Path:
    """The image that an XML file describes. Masks and drawings often share its stem, and <filename> may be stale.

    Args:
        xml: the annotation file.
        filename: what its <filename> says.
        by_stem: all images, by their stems in lower case.
        homes: the folders in which the image is expected, the likeliest first.
    """
    own_name, stated = xml.stem.lower(), Path(filename.lower())
    # Either name may come with or without the image's extension, as in `1.jpg.xml` or <filename>1</filename>.
    stems = sorted({own_name, Path(own_name).stem, stated.name, stated.stem})
    matches: dict[Path, _Match] = {}
    for image in (image for stem in stems for image in by_stem.get(stem, [])):
        names = (image.stem.lower(), image.name.lower())
        has_own_name, has_stated_name = own_name in names, stated.name in names
        has_stated_extension = image.suffix.lower() == stated.suffix
        is_at_home = image.parent in homes
        if not (has_own_name or has_stated_name or stated.stem in names):
            continue
        if stated.suffix in SUFFIXES and not has_stated_extension and not is_at_home:
            continue  # This is `masks/1.png`, which must not stand in for a missing `1.jpg`.
        matches[image] = _Match(
            has_both_names=has_own_name and has_stated_name,
            nearness=-homes.index(image.parent) if is_at_home else -len(homes),
            was_renamed_with_xml=has_own_name and has_stated_extension,
            has_either_name=has_own_name or has_stated_name,
        )

    best = [image for image, match in matches.items() if match == max(matches.values())]
    if len(best) > 1:
        raise AnnotationError(f"{xml} could describe {best[0]} or {best[1]}: move or rename one")
    return best[0] if best else homes[0] / filename


def _record(path: Path) -> Record:
    """One file's boxes. The record's path is still only what <filename> says."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError) as error:
        raise AnnotationError(f"{path}: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise AnnotationError(f"{path}: it starts with <{root.tag}>, not Pascal VOC's <annotation>")
    filename = (root.findtext("filename") or "").strip().replace("\\", "/") or path.stem
    record = Record(Path(filename), str(path))
    size = [root.findtext(f"size/{side}") for side in ("width", "height")]
    record.size = tuple(numbers(size, f"{path}, <size>")) if all(size) else None
    for number, item in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number}"
        corners = numbers([item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")], where)
        record.boxes.append(Box(corners, label_of(item.findtext("name"), where), is_set(item.findtext("difficult"))))
    return record
