"""Pascal VOC: a folder of XML files, or a VOCdevkit of such folders."""

from pathlib import Path
from xml.etree import ElementTree

from resnet_keras.detection.formats.records import Box, Record, choose_split, is_set, label_of, numbers
from resnet_keras.errors import AnnotationError
from resnet_keras.images import image_files


def _child(folder: Path, name: str) -> Path:
    """A subfolder in any letter case, or else the folder itself."""
    return next((path for path in folder.iterdir() if path.name.lower() == name and path.is_dir()), folder)


def _by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    files = (path for path in sorted(folder.iterdir()) if path.suffix.lower() == suffix)
    return {path.stem: path for path in files if not path.name.startswith(".")}


def roots_in(folder: Path) -> list[Path]:
    if _by_stem(_child(folder, "annotations"), ".xml"):
        return [folder]
    years = (path for path in sorted(_child(folder, "vocdevkit").iterdir()) if path.is_dir())
    return [year for year in years if _child(year, "annotations") != year and roots_in(year)]


def read(roots: list[Path], split: str | None) -> list[Record]:
    lists = {root: _split_lists(root) for root in roots}
    if split or any(lists.values()):
        split = choose_split(list({name for own in lists.values() for name in own}), split, roots[0])
    records = []
    for root in roots:
        files = _by_stem(_child(root, "annotations"), ".xml")
        pictures = _child(root, "jpegimages") if _child(root, "jpegimages") != root else _child(root, "images")
        images = {key: path for path in sorted(image_files(pictures)) for key in (path.stem, path.name)}
        chosen = list(files.values()) if not split else _listed(lists[root].get(split), files)
        records += [_record(path, images, pictures, split) for path in chosen]
    return records


def _split_lists(root: Path) -> dict[str, Path]:
    folder = _child(root, "imagesets")
    return {} if folder == root else _by_stem(_child(folder, "main"), ".txt")


def _listed(listing: Path | None, files: dict[str, Path]) -> list[Path]:
    chosen = []
    for number, line in enumerate(listing.read_text("utf-8-sig").splitlines() if listing else [], 1):
        if name := line.strip():
            if not (path := files.get(name) or files.get(Path(name.split()[0]).stem)):
                raise AnnotationError(f"{listing}, line {number}: there is no annotation file for {name}")
            chosen.append(path)
    return list(dict.fromkeys(chosen))


def _record(path: Path, images: dict[str, Path], pictures: Path, split: str | None) -> Record:
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError) as error:
        raise AnnotationError(f"{path}: {error}") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise AnnotationError(f"{path}: it starts with <{root.tag}>, not Pascal VOC's <annotation>")
    # The XML's own name is the better guide: <filename> goes stale when files are renamed.
    named = (root.findtext("filename") or path.stem).strip()
    record = Record(images.get(path.stem) or images.get(named) or pictures / named, str(path), split=split)
    size = [root.findtext(f"size/{side}") for side in ("width", "height")]
    record.size = tuple(numbers(size, f"{path}, <size>")) if all(size) else None
    for number, item in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number}"
        corners = numbers([item.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")], where)
        record.boxes.append(Box(corners, label_of(item.findtext("name"), where), is_set(item.findtext("difficult"))))
    return record
