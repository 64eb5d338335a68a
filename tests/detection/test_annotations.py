import re

import pytest
from PIL import Image

from resnet_keras.detection import AnnotationError, read_annotations
from tests.detection import shapes
from tests.detection.shapes import flat
from tests.helpers import SHARED, needs_shared


@pytest.fixture
def rows(tmp_path):
    return shapes.draw(tmp_path)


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


def table(folder, *lines):
    Image.new("RGB", (1500, 99)).save(folder / "wide.png")
    (folder / "t.csv").write_text("\n".join(lines))
    return folder / "t.csv"


@pytest.mark.parametrize("ending", ["red", '"red'])
def test_an_open_quote_never_swallows_rows(ending, rows, tmp_path):
    lines = ["0.png,1,1,9,9,red", '1.png,1,1,9,9,"red', "2.png,1,1,9,9,red", f"3.png,1,1,9,9,{ending}"]
    with pytest.raises(AnnotationError, match="line 2: a quote opens"):
        read_annotations(table(tmp_path, *lines))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["0.png 1 1 9 9 red", "1.png,1,1,9,9,red"], "line 1: expected 6 fields"),
        (['0.png,1,1,9,9,"red', "1.png"], "line 1: a quote opens"),
        (["path,type,name,x1,y1,x2,y2", "0.png,rectangle,red,1,1,9,9"], "either type or name"),
    ],
)
def test_no_line_or_column_is_passed_over(lines, message, rows, tmp_path):
    with pytest.raises(AnnotationError, match=message):
        read_annotations(table(tmp_path, *lines))


def test_a_note_may_span_lines(rows, tmp_path):
    path = table(
        tmp_path, "path,x1,y1,x2,y2,class,note", '0.png,1,1,9,9,red,"blurred,\nbut fine"', "1.png,1,1,9,9,red,"
    )
    assert len(read_annotations(path)) == 2


def with_splits(folder, *splits):
    return table(folder, "path,x1,y1,x2,y2,class,split", *(f"{i}.png,1,1,9,9,red,{s}" for i, s in enumerate(splits)))


def test_every_image_is_read_or_accounted_for(rows, tmp_path):
    data = read_annotations(with_splits(tmp_path, "train", "Training", "val", "Validation", "dev"))
    assert (len(data), data.in_other_splits) == (2, {"val": 1, "Validation": 1, "dev": 1})
    assert len(read_annotations(tmp_path / "t.csv", "val")) == 2
    assert len(read_annotations(with_splits(tmp_path, "", ""))) == 2
    assert "1 in trian" in repr(read_annotations(with_splits(tmp_path, "train", "trian"), "train"))


@pytest.mark.parametrize(("split", "message"), [("", "in no split"), ("trian", "'trian' is none of")])
def test_a_blank_or_unknown_split_is_refused(split, message, rows, tmp_path):
    with pytest.raises(AnnotationError, match=f"line 3: .*{message}"):
        read_annotations(with_splits(tmp_path, "train", split))


def test_a_table_may_state_the_images_size_or_the_boxs(rows, tmp_path):
    header = "filename,width,height,class,xmin,ymin,xmax,ymax"
    for size in ("160,128", "8,20", "10,21"):
        assert len(read_annotations(table(tmp_path, header, f"0.png,{size},red,1,1,9,21"))) == 1
    with pytest.raises(AnnotationError, match=r"320x256, but .* is 160x128"):
        read_annotations(table(tmp_path, header, "0.png,320,256,red,1,1,9,21"))


@pytest.mark.parametrize(
    ("line", "box"),
    [
        ("wide.png;10,5;1;1.200;9;red", [10.5, 1, 1200, 9]),
        ("wide.png;10;1,125;1.200,5;9;red", [10, 1.125, 1200.5, 9]),
        ("wide.png;10.5;1.125;1,200;9;red", [10.5, 1.125, 1200, 9]),
        ("wide.png;1.125;1.000;20.500;9.000;red", [1.125, 1, 20.5, 9]),
        ("wide.png,1.125,1,20,9,red", [1.125, 1, 20, 9]),
        ("wide.png;10;1;1.200;9;red", None),
        ("wide.png;10;1;1,200;9;red", None),
        ("wide.png;10,5;1.5;1.200;9;red", None),
    ],
)
def test_three_digits_after_a_mark_are_read_as_the_other_numbers_show(line, box, tmp_path):
    if box:
        assert read_annotations(table(tmp_path, line))[0].boxes.tolist() == [box]
    else:
        with pytest.raises(AnnotationError, match="may be 1200 or"):
            read_annotations(table(tmp_path, line))


def voc_folder(root, annotations, images):
    """`annotations` maps each XML file to its <filename>."""
    box = "<object><name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></object>"
    for name in (*annotations, *images.split()):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name in annotations:
            (root / name).write_text(f"<annotation><filename>{annotations[name]}</filename>{box}</annotation>")
        else:
            Image.new("RGB", (8, 8), 99 * sum(name.encode())).save(root / name)
    return root


@pytest.mark.parametrize(
    ("annotations", "images", "chosen"),
    [
        ({"1.xml": "1.jpg"}, "1.jpg masks/1.png drawn/1.jpg", "1.jpg"),
        ({"1.xml": "C:\\photos\\1.JPG"}, "1.jpg 1.png", "1.jpg"),
        ({"1.xml": "photo.jpg"}, "photo.jpg masks/1.png", "photo.jpg"),
        ({"1.xml": "1.jpg", "2.xml": "1.jpg"}, "1.jpg 2.jpg 2.png", "1.jpg 2.jpg"),
        ({"1.xml": "1.jpg", "2.xml": "1.jpg"}, "1.png 2.png", "1.png 2.png"),
        ({"train/annotations/1.xml": "", "test/annotations/1.xml": ""}, "train/1.jpg test/1.jpg", "train/1.jpg"),
        ({"Annotations/day/1.xml": "", "Annotations/test_rig/2.xml": ""}, "1.jpg 2.jpg", "1.jpg 2.jpg"),
        ({"1.jpg.xml": ""}, "1.jpg", "1.jpg"),
        (
            {"Annotations/a/1.xml": "1.jpg", "Annotations/train/1.xml": "1.jpg"},
            "JPEGImages/a/1.jpg JPEGImages/train/1.jpg",
            "JPEGImages/a/1.jpg JPEGImages/train/1.jpg",
        ),
        ({"Annotations/train/1.xml": "1.jpg", "Annotations/test/2.xml": "2.jpg"}, "1.jpg 2.jpg", "1.jpg"),
    ],
)
def test_voc_finds_the_right_image(annotations, images, chosen, tmp_path):
    data = read_annotations(voc_folder(tmp_path, annotations, images))
    assert [image.path.relative_to(tmp_path).as_posix() for image in data] == chosen.split()


@pytest.mark.parametrize(
    ("annotations", "images", "message"),
    [
        ({"1.xml": "1.jpg"}, "masks/1.png", r"cannot read .*1\.jpg"),
        ({"1.xml": "1.jpg"}, "a/1.jpg b/1.jpg", "could describe"),
        ({"1.xml": "1.jpg", "2.xml": "1.jpg"}, "1.jpg", "both .* describe"),
        ({"1.xml": "1.jpg", "test/2.xml": "2.jpg"}, "1.jpg test/2.jpg", "no training split"),
    ],
)
def test_voc_never_guesses_at_an_image(annotations, images, message, tmp_path):
    with pytest.raises(AnnotationError, match=message):
        read_annotations(voc_folder(tmp_path, annotations, images))


def test_voc_lists_reach_into_subfolders_and_account_for_the_rest(tmp_path):
    annotations = {f"Annotations/{name}.xml": "" for name in ("1", "day/2", "day/3", "day/4")}
    voc_folder(tmp_path, annotations, "1.jpg day/2.jpg day/3.jpg day/4.jpg")
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets" / "train.txt").write_text("1\nday/2\n3.jpg")
    data = read_annotations(tmp_path)
    assert ([image.path.stem for image in data], sum(data.in_other_splits.values())) == (["1", "2", "3"], 1)
