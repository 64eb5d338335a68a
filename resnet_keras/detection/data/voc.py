"""Pascal VOC: a folder of XML files, or a VOCdevkit of such folders."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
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
from resnet_keras.utils.splits import split_kind_within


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


def read(roots: list[Path], split: str | None) -> Selection:
    lists = {root: _split_lists(root) for root in roots}
    if not any(lists.values()):
        records = [record for root in roots for record in _records(root, _xml_files(root))]
        if {record.split for record in records} == {"train", None}:  # Here `train` is a class or a place.
            records = [replace(record, split=None) for record in records]
        return select_split(records, split, roots[0])

    split = choose_split(list({name for own in lists.values() for name in own}), split, roots[0])
    records, unlisted = [], 0
    for root in roots:
        files = _xml_files(root)
        chosen = _listed(lists[root].get(split), files, _child(root, "annotations"))
        records += _records(root, chosen)
        unlisted += len(files) - len(chosen)
    return Selection(records, split, {"other lists or none": unlisted} if unlisted else None)


def _split_lists(root: Path) -> dict[str, Path]:
    folder = _child(root, "imagesets")
    return {} if folder == root else _by_stem(_child(folder, "main"), ".txt")


def _listed(listing: Path | None, files: list[Path], folder: Path) -> list[Path]:
    """The files that a split's list names, by their stems or by their paths within `folder`."""
    by_name = defaultdict(list)
    for path in files:
        by_name[path.relative_to(folder).with_suffix("").as_posix()].append(path)
    for path in files:
        if path.parent != folder and by_name.get(path.stem, [path])[0].parent != folder:
            by_name[path.stem].append(path)

    chosen = []
    for number, line in enumerate(listing.read_text("utf-8-sig").splitlines() if listing else [], 1):
        if name := line.strip().replace("\\", "/"):
            first_word = Path(name.split()[0])
            spellings = (name, (first_word.parent / first_word.stem).as_posix(), first_word.stem)
            found = next(filter(None, map(by_name.get, spellings)), [])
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
        record.split = next(filter(None, map(split_kind_within, subfolder.parts)), None)
        if (first := records.setdefault(record.path, record)) is not record:
            raise AnnotationError(f"both {first.where} and {path} describe {record.path}: is an image missing?")
    return list(records.values())


def _image_of(xml: Path, filename: str, by_stem: dict[str, list[Path]], homes: tuple[Path, ...]) -> Path:
    """The image that an XML file describes. Masks and drawings often share its stem, and <filename> may be stale.

    Args:
        xml: the annotation file.
        filename: what its <filename> says.
        by_stem: all images, by their stems in lower case.
        homes: the folders in which the image is expected, the likeliest first.
    """
    named = Path(filename.lower())
    stems = {xml.stem.lower(), Path(xml.stem.lower()).stem, named.stem, named.name}

    def evidence(image: Path) -> tuple[bool, int, bool, bool]:
        has_xml_name = xml.stem.lower() in (image.stem.lower(), image.name.lower())
        has_filename = named.name in (image.stem.lower(), image.name.lower())
        nearness = -homes.index(image.parent) if image.parent in homes else -len(homes)
        is_renamed_with_xml = has_xml_name and image.suffix.lower() == named.suffix
        return has_xml_name and has_filename, nearness, is_renamed_with_xml, has_xml_name or has_filename

    def is_plausible(image: Path) -> bool:
        """Away from its usual folders, an image with another extension than the stated one is no match."""
        is_named = evidence(image)[-1] or image.stem.lower() == named.stem
        return is_named and (image.parent in homes or named.suffix not in SUFFIXES - {image.suffix.lower()})

    candidates = [image for stem in sorted(stems) for image in by_stem.get(stem, []) if is_plausible(image)]
    candidates.sort(key=evidence, reverse=True)
    if len(candidates) > 1 and evidence(candidates[0]) == evidence(candidates[1]):
        raise AnnotationError(f"{xml} could describe {candidates[0]} or {candidates[1]}: move or rename one")
    return candidates[0] if candidates else homes[0] / filename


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
