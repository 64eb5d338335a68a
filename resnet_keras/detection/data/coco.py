"""COCO JSON: one file, or a folder with a file for each split."""

import json
import re
from pathlib import Path

from resnet_keras.detection.data.records import Box, Record, find_image, is_set, label_of, numbers
from resnet_keras.utils.errors import AnnotationError

_SPLIT = re.compile(r"(?<![a-z])(trainval|train|validation|valid|val|test)(?![a-z])")


def files_by_split(folder: Path) -> dict[str, Path]:
    """Finds `train.json`, `annotations/instances_train2017.json` and `train/_annotations.coco.json`."""
    found: dict[str, Path] = {}
    for path in sorted([*folder.glob("*.json"), *folder.glob("*/*.json")]):
        relative = path.relative_to(folder).as_posix().lower()
        if (match := _SPLIT.search(relative)) and not path.name.startswith(("captions", "person_keypoints", ".")):
            if match[1] in found:
                raise AnnotationError(f"both {found[match[1]]} and {path} look like split {match[1]}: name one file")
            found[match[1]] = path
    return found


def read(path: Path) -> list[Record]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError as error:
        raise AnnotationError(f"{path}: {error}") from error
    name = path.stem.rpartition("_")[2]  # the images of instances_train2017.json are in train2017
    folders = [name, f"images/{name}", f"../{name}", f"../images/{name}", "../images", "../JPEGImages", ".."]
    where = str(path)
    try:
        names = {str(category["id"]): category["name"] for category in document["categories"]}
        records: dict[str, Record] = {}
        for number, image in enumerate(document["images"], 1):
            where = f"{path}, image {number}"
            if str(image["id"]) in records:
                raise AnnotationError(f"{where}: the id {image['id']} is used twice")
            size = [image.get("width"), image.get("height")]
            stated = tuple(numbers(size, where)) if all(size) else None
            records[str(image["id"])] = Record(find_image(image["file_name"], path.parent, folders), where, [], stated)
        for number, item in enumerate(document["annotations"], 1):
            where = f"{path}, annotation {number}"
            x, y, width, height = numbers(item["bbox"], where)
            label, crowd = label_of(names[str(item["category_id"])], where), is_set(item.get("iscrowd"))
            difficult = crowd or is_set(item.get("ignore")) or is_set(item.get("difficult"))
            records[str(item["image_id"])].boxes.append(Box([x, y, x + width, y + height], label, difficult, crowd))
    except AnnotationError:
        raise
    except KeyError as error:
        raise AnnotationError(f"{where}: it lacks the key, or refers to the unknown id, {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise AnnotationError(f"{where}: it is not laid out as COCO's images, annotations and categories") from error
    return list(records.values())
