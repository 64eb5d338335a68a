import re

import pytest
from PIL import Image

from resnet_keras.detection import AnnotationError, read_annotations
from tests.detection import shapes
from tests.helpers import SHARED, needs_shared


@pytest.fixture
def rows(tmp_path):
    return shapes.draw(tmp_path)


def flat(data):
    return [(i.path.name, *box, label) for i in data for box, label in zip(i.boxes.tolist(), i.labels, strict=True)]


@pytest.mark.parametrize("write", [shapes.as_lines, shapes.as_csv, shapes.as_coco, shapes.as_voc])
def test_each_format(write, rows, tmp_path):
    data = read_annotations(write(tmp_path, rows))
    assert (flat(data), data.classes) == (rows, ["blue", "red"])


@pytest.mark.parametrize("write", [shapes.as_lines, shapes.as_csv])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: re.sub(r"(;\d+)(?=;|$)", r"\1,0", text.replace(",", ";")),
        lambda text: text.replace("red", "Red", 1).replace("blue", "blue.", 1),
        lambda text: text.replace(",", " , "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Exported boxes, 2 classes\n\n" + text.replace("\n", "\n,,,,,\n\n"),
        lambda text: text.replace("xmin", "X Min").replace("filename", "FileName"),
    ],
)
def test_tables_as_people_save_them(write, change, rows, tmp_path):
    path = write(tmp_path, rows)
    path.write_bytes(change(path.read_text()).encode())
    assert flat(read_annotations(path)) == rows


def test_boxes_are_dropped_clipped_and_counted(rows, tmp_path):
    odd = [("0.png", 5, 5, 5, 9, "red"), ("0.png", 150, -4, 170, 20, "red"), ("1.png", 0, 0, 9, 9, "bg")]
    data = read_annotations(shapes.as_lines(tmp_path, odd))
    assert (flat(data), len(data), data.dropped, data.clipped) == ([("0.png", 150, 0, 160, 20, "red")], 2, 1, 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (("gone.png", 1, 1, 9, 9, "red"), r"boxes\.txt, line 3: cannot read .*gone\.png"),
        (("0.png", 1, "one", 9, 9, "red"), "line 3: expected numbers"),
        (("0.png", 1, "nan", 9, 9, "red"), "line 3: expected numbers"),
        (("0.png", 1, 1, 9, "red"), "line 3: expected 6 fields"),
        (("0.png", 1, 1, 9, 9, ""), "line 3: the box has no class"),
    ],
)
def test_a_bad_line_is_named(line, message, rows, tmp_path):
    with pytest.raises(AnnotationError, match=message):
        read_annotations(shapes.as_lines(tmp_path, [*rows[:2], line]))


def test_boxes_in_other_units_are_refused(rows, tmp_path):
    with pytest.raises(AnnotationError, match="fractions"):
        read_annotations(shapes.as_lines(tmp_path, [("0.png", 0.1, 0.1, 0.5, 0.5, "red")]))
    with pytest.raises(AnnotationError, match="x1, y1, x2, y2"):
        read_annotations(shapes.as_lines(tmp_path, [("0.png", 90, 90, 20, 20, "red")] * 10))


def test_an_image_resized_after_labelling_is_refused(rows, tmp_path):
    path = shapes.as_coco(tmp_path, rows[:2])
    path.write_text(path.read_text().replace('"id": 0,', '"id": 0, "width": 160, "height": 128,'))
    assert len(read_annotations(path)) == 1
    Image.new("RGB", (80, 64)).save(tmp_path / "JPEGImages" / "0.png")
    with pytest.raises(AnnotationError, match=r"160x128, but .* is 80x64"):
        read_annotations(path)


def test_the_test_split_is_never_the_default(tmp_path):
    year = tmp_path / "VOCdevkit" / "VOC2007"
    rows = shapes.draw(year)
    shapes.as_voc(year, rows, {"test": "45"}, difficult=rows[:1])
    with pytest.raises(AnnotationError, match="no training split"):
        read_annotations(year)
    shapes.as_voc(year, rows, {"trainval": "0123"}, difficult=rows[:1])
    for path in (tmp_path, year.parent, year, year / "Annotations"):
        assert flat(read_annotations(path)) == rows[:8]
    assert read_annotations(year)[0].difficult.tolist() == [True, False]
    assert flat(read_annotations(year, "test")) == rows[8:]


def test_splits_of_coco_folders_and_tables(rows, tmp_path):
    shapes.as_coco(tmp_path, rows[:8], "train.json")
    shapes.as_coco(tmp_path, rows[8:], "test.json")
    marked = [(*row, "Train" if index < 8 else "Test") for index, row in enumerate(rows)]
    table = shapes.as_lines(tmp_path, [("path", "x1", "y1", "x2", "y2", "class", "split"), *marked])
    for path in (tmp_path, table):
        assert (flat(read_annotations(path)), flat(read_annotations(path, "test"))) == (rows[:8], rows[8:])


@needs_shared
def test_bccd_holds_the_same_boxes_in_both_formats():
    table = read_annotations(SHARED / "bccd" / "annotations.csv")
    splits = [read_annotations(SHARED / "bccd", split) for split in ("trainval", "test")]
    assert sorted(flat(table)) == sorted(flat(splits[0]) + flat(splits[1]))
    assert (len(flat(table)), table.dropped) == (4886, 2)
