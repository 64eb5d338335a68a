"""The rows that `shapes.draw` gives, written as labelling tools write them. Each function returns the path to read."""

import json
from collections import defaultdict

from PIL import Image

CLASSES = ["red", "blue"]  # not in the alphabet's order


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return path


def by_image(folder, rows):
    """Each image's name, width, height and objects."""
    objects = defaultdict(list)
    for name, *rest in rows:
        objects[name].append(rest)
    return [(name, *Image.open(folder / "JPEGImages" / name).size, own) for name, own in objects.items()]


def as_yolo(folder, rows):
    for name, w, h, objects in by_image(folder, rows):
        lines = [
            f"{CLASSES.index(label)} {(x1 + x2) / 2 / w} {(y1 + y2) / 2 / h} {(x2 - x1) / w} {(y2 - y1) / h}\n"
            for x1, y1, x2, y2, label in objects
        ]
        write((folder / "labels" / name).with_suffix(".txt"), "".join(lines))
    write(folder / "classes.txt", "\n".join(CLASSES))
    return folder


def as_box_lines(folder, rows):
    write(folder / "_classes.txt", "\n".join(CLASSES))
    lines = [
        " ".join(
            [f"/content/my drive/{name}", *(f"{a},{b},{c},{d},{CLASSES.index(label)}" for a, b, c, d, label in own)]
        )
        for name, _, _, own in by_image(folder, rows)
    ]
    return write(folder / "_annotations.txt", "\n".join(lines))


def as_labelme(folder, rows):
    for name, w, h, objects in by_image(folder, rows):
        # A rectangle may be drawn from any corner.
        shapes = [
            {"label": label, "points": [[c, b], [a, d]], "shape_type": "rectangle"} for a, b, c, d, label in objects
        ]
        document = {"shapes": shapes, "imagePath": f"..\\JPEGImages\\{name}", "imageWidth": w, "imageHeight": h}
        write((folder / "json" / name).with_suffix(".json"), document)
    return folder / "json"


def as_cvat(folder, rows):
    images = [
        f'<image name="{name}" subset="default" width="{w}" height="{h}">'
        + "".join('<box label="{4}" xtl="{0}" ytl="{1}" xbr="{2}" ybr="{3}"/>'.format(*one) for one in objects)
        + "</image>"
        for name, w, h, objects in by_image(folder, rows)
    ]
    return write(folder / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")


def as_via(folder, rows):
    def region(x1, y1, x2, y2, label):
        shape = {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1}
        return {"shape_attributes": shape, "region_attributes": {"colour": label}}

    images = {
        name: {"filename": name, "regions": [region(*one) for one in own]} for name, *_, own in by_image(folder, rows)
    }
    return write(folder / "via.json", {"_via_settings": {}, "_via_img_metadata": images})


def label_studio_tasks(folder, rows):
    def result(w, h, x1, y1, x2, y2, label):
        value = {"x": 100 * x1 / w, "y": 100 * y1 / h, "width": 100 * (x2 - x1) / w, "height": 100 * (y2 - y1) / h}
        return {"original_width": w, "original_height": h, "value": value | {"rectanglelabels": [label]}}

    return [
        {
            "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"},
            "annotations": [{"result": [result(w, h, *one) for one in own]}],
        }
        for name, w, h, own in by_image(folder, rows)
    ]


def as_label_studio(folder, rows):
    return write(folder / "project.json", label_studio_tasks(folder, rows))


def as_label_studio_min(folder, rows):
    tasks = [
        task["data"] | {"label": [result.pop("value") | result for result in task["annotations"][0]["result"]]}
        for task in label_studio_tasks(folder, rows)
    ]
    return write(folder / "project.json", tasks)


def as_create_ml(folder, rows):
    def item(x1, y1, x2, y2, label):
        return {
            "label": label,
            "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1},
        }

    images = [{"image": name, "annotations": [item(*one) for one in own]} for name, *_, own in by_image(folder, rows)]
    return write(folder / "annotations.json", images)


def as_csv_of_sizes(folder, rows):
    lines = [f"{label},{x1},{y1},{x2 - x1},{y2 - y1},{name}" for name, x1, y1, x2, y2, label in rows]
    return write(
        folder / "boxes.csv", "\n".join(["label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name", *lines])
    )


def as_csv_of_centres_in_fractions(folder, rows):
    lines = [
        f"{name},{label},{(x1 + x2) / 2 / w},{(y1 + y2) / 2 / h},{(x2 - x1) / w},{(y2 - y1) / h}"
        for name, w, h, objects in by_image(folder, rows)
        for x1, y1, x2, y2, label in objects
    ]
    return write(folder / "boxes.csv", "\n".join(["file,class,x_center,y_center,width,height", *lines]))
