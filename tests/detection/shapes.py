"""Generated images with red and blue squares, and their annotations in each format."""

import json

import numpy as np
from PIL import Image

COLOURS = {"blue": (20, 20, 230), "red": (230, 20, 20)}


def draw(folder, count=6):
    """Rows of (file name, x1, y1, x2, y2, class). The images differ in size."""
    random, rows = np.random.default_rng(0), []
    (folder / "JPEGImages").mkdir(parents=True, exist_ok=True)
    for index in range(count):
        image = Image.new("RGB", (160 + 16 * (index % 2), 128), (128, 128, 128))
        for half, name in enumerate(random.permutation(list(COLOURS))):
            x, y, side = 80 * half + int(random.integers(25)), int(random.integers(70)), int(random.integers(36, 52))
            image.paste(COLOURS[name], (x, y, x + side, y + side))
            rows.append((f"{index}.png", x, y, x + side, y + side, str(name)))
        image.save(folder / "JPEGImages" / f"{index}.png")
    return rows


def stretch(folder, sizes):
    """As `draw`, with an image of each (width, height)."""
    rows, factors = draw(folder, len(sizes)), {}
    for index, size in enumerate(sizes):
        image = Image.open(path := folder / "JPEGImages" / f"{index}.png")
        factors[path.name] = np.tile(np.divide(size, image.size), 2)
        image.resize(size).save(path)
    return [(name, *np.round(box * factors[name]).astype(int).tolist(), label) for name, *box, label in rows]


def as_lines(folder, rows):
    (folder / "boxes.txt").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return folder / "boxes.txt"


def as_csv(folder, rows):
    lines = [f"{name},{label},{x1},{x2},{y1},{y2}" for name, x1, y1, x2, y2, label in rows]
    (folder / "boxes.csv").write_text("\n".join(["filename,cell_type,xmin,xmax,ymin,ymax", *lines]))
    return folder / "boxes.csv"


def as_coco(folder, rows, name="boxes.json"):
    names, labels = list(dict.fromkeys(row[0] for row in rows)), sorted({row[5] for row in rows})
    document = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(names)],
        "categories": [{"id": 7 + index, "name": label} for index, label in enumerate(labels)],
        "annotations": [
            {"image_id": names.index(name), "category_id": 7 + labels.index(label), "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for name, x1, y1, x2, y2, label in rows
        ],
    }
    (folder / name).write_text(json.dumps(document))
    return folder / name


def as_voc(folder, rows, splits=None, difficult=()):
    (folder / "Annotations").mkdir(exist_ok=True)
    for name in dict.fromkeys(row[0] for row in rows):
        objects = "".join(
            "<object><name>{5}</name><difficult>{6}</difficult><bndbox><xmin>{1}</xmin><ymin>{2}</ymin>"
            "<xmax>{3}</xmax><ymax>{4}</ymax></bndbox></object>".format(*row, int(row in difficult))
            for row in rows
            if row[0] == name
        )
        text = f"<annotation><filename>{name}</filename>{objects}</annotation>"
        (folder / "Annotations" / name).with_suffix(".xml").write_text(text)
    for split, stems in (splits or {}).items():
        (folder / "ImageSets" / "Main").mkdir(parents=True, exist_ok=True)
        (folder / "ImageSets" / "Main" / f"{split}.txt").write_text("\n".join(stems))
    return folder


def flat(data):
    """What was read, as the rows that `draw` gives."""
    boxes = ((image, image.boxes.astype(float).round(3).tolist()) for image in data)
    return [
        (image.path.name, *box, label) for image, own in boxes for box, label in zip(own, image.labels, strict=True)
    ]
