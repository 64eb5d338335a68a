"""Working out a folder's format, its splits, and where its images are."""

import shutil

import pytest
from PIL import Image

from resnet_keras.detection import AnnotationError, read_annotations
from resnet_keras.detection.data import finding
from resnet_keras.utils.errors import NoSuchSplitError
from tests.detection import shapes, tools
from tests.detection.shapes import flat
from tests.detection.tools import write

LINE = "0 0.5 0.5 0.5 0.5"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "set"


def images(folder, names):
    """Images that all differ."""
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), sum(name.encode())).save(folder / name)


def table(path, names):
    return write(path, "path,x1,y1,x2,y2,class\n" + "".join(f"{name},1,1,5,5,a\n" for name in names.split()))


def found(path, root, split=None):
    return " ".join(image.path.resolve().relative_to(root).as_posix() for image in read_annotations(path, split))


@pytest.mark.parametrize("writer", [shapes.as_csv, shapes.as_coco, shapes.as_voc, tools.as_yolo, tools.as_labelme])
def test_splits_in_folders_whose_images_have_the_same_names(writer, root):
    rows = {split: shapes.draw(root / split, count) for split, count in (("Training", 3), ("valid", 2), ("test", 1))}
    for split, own in rows.items():
        writer(root / split, own)
    for asked, split in ((None, "Training"), ("val", "valid"), ("validation", "valid"), ("test", "test")):
        data = read_annotations(root, asked)
        assert flat(data) == rows[split]
        assert {image.path.parent.parent.name for image in data} == {split}


@pytest.mark.parametrize(
    ("annotations", "stated", "present", "chosen"),
    [
        ("a.csv", r"D:\old\cats\1.png D:\old\dogs\1.png", "x/cats/1.png x/dogs/1.png", "x/cats/1.png x/dogs/1.png"),
        ("a.csv", "1.PNG 2", "shots/1.png shots/2.jpg", "shots/1.png shots/2.jpg"),
        ("val.csv", "1.png", "train2017/1.png val2017/1.png", "val2017/1.png"),
        ("annotations/a.csv", "1.png", "shots/1.png", "shots/1.png"),
        ("lists/a.csv", "1.png", "images/1.png unrelated/1.png", "images/1.png"),
    ],
)
def test_images_are_found_near_their_annotations(annotations, stated, present, chosen, root):
    images(root, present)
    assert found(table(root / annotations, stated), root) == chosen


@pytest.mark.parametrize(
    ("annotations", "stated", "present", "message"),
    [
        ("a.csv", "1.png", "x/1.png y/1.png", r"could describe .*x.1\.png or .*y.1\.png"),
        ("a.csv", "1.png 2.png", "1.png drawn/2.png", "2.png is not with the other images"),
        ("a.csv", "/old/cats/1.png /old/cats/2.png", "cats/1.png dogs/2.png", "2.png is not with the other images"),
        ("val.csv", "1.png 2.png", "val/1.png train/2.png", "2.png is not with the other images"),
        ("train.csv", "1.png", "test/1.png", r"cannot read .*1\.png"),
        ("a.csv", "cats/1.png dogs/1.png", "images/1.png", "both .* describe"),
        ("a.csv", "1.jpg", "masks/1.png", r"cannot read .*1\.jpg"),
        ("lists/a.csv", "1.png 2.png", "lists/1.png images/2.png", r"cannot read .*2\.png"),
        ("lists/a.csv", "1.png", "test_project/1.png", r"cannot read .*1\.png"),
        ("train/a.csv", "1.png", "test/1.png", r"cannot read .*1\.png"),
    ],
)
def test_no_other_image_stands_in_for_a_missing_one(annotations, stated, present, message, root):
    images(root, present)
    with pytest.raises(AnnotationError, match=message):
        read_annotations(table(root / annotations, stated))


def test_copies_of_an_image_are_no_rivals(root):
    images(root, "x/1.png")
    shutil.copytree(root / "x", root / "y")
    assert found(table(root / "a.csv", "1.png"), root) == "x/1.png"


def test_several_files_are_all_read_or_the_user_is_asked(root):
    images(root, "1.png 2.png 3.png")
    table(root / "monday.csv", "1.png 2.png")
    table(root / "tuesday.csv", "3.png")
    assert found(root, root) == "1.png 2.png 3.png"
    table(root / "train.csv", "1.png 2.png")
    with pytest.raises(AnnotationError, match=r"tuesday\.csv, line 2: this image is in no split"):
        read_annotations(root)
    table(root / "test.csv", "3.png")
    assert found(root, root) == "1.png 2.png"
    table(root / "train_v2.csv", "1.png")
    with pytest.raises(AnnotationError, match=r"both .*train\.csv and .*train_v2\.csv look like the split train"):
        read_annotations(root)


def test_a_converted_copy_is_passed_over_but_other_labels_are_not(root):
    rows = shapes.draw(root, 3)
    shapes.as_voc(root, rows[:2])
    tools.as_yolo(root, rows)
    assert flat(read_annotations(root)) == rows
    shapes.as_csv(root, [(*rows[0][:5], "green"), *rows[1:5]])
    with pytest.raises(AnnotationError, match=r"Pascal VOC .*0\.xml.* and YOLO .* and a table .*boxes\.csv.*differ"):
        read_annotations(root)
    assert flat(read_annotations(root / "labels")) == rows


@pytest.mark.parametrize(("writer", "name"), [(shapes.as_voc, "Annotations/1.xml"), (tools.as_labelme, "json/1.json")])
def test_a_damaged_file_among_good_ones_is_named(writer, name, root):
    path = writer(root, shapes.draw(root, 3))
    write(root / name, "")
    with pytest.raises(AnnotationError, match=name):
        read_annotations(path)


def test_labels_in_an_unknown_format_are_not_passed_over(root):
    shapes.as_voc(root, shapes.draw(root, 3)[:4])
    write(root / "JPEGImages" / "0.txt", "a caption")
    assert len(read_annotations(root)) == 2
    write(root / "JPEGImages" / "2.json", {"objects": [{"class": "red"}]})
    with pytest.raises(AnnotationError, match=r"2\.json may hold an image's labels, but not as Pascal VOC"):
        read_annotations(root)


def test_a_folder_without_annotations_and_a_single_images_file(root):
    images(root, "1.png")
    with pytest.raises(AnnotationError, match="no annotations in a known format: Pascal VOC, "):
        read_annotations(root)
    with pytest.raises(AnnotationError, match="describes one image"):
        read_annotations(write(root / "1.txt", LINE))


@pytest.mark.parametrize(
    ("files", "give"),
    [
        ({"data.yaml": "path: /content/set\ntrain: images/a\nval: [images/b]\ntest: test/images\nnames: [cat]"}, "."),
        ({"data.yaml": "train: C:\\set\\images\\a\nval: ../images/b\nnames: {0: cat}"}, "data.yaml"),
        ({"../config/my.yaml": "path: ../set\ntrain: images/a\nval: images/b\nnames: [cat]"}, "../config/my.yaml"),
        ({"obj.data": "train=data/x.txt\nvalid = data/y.txt\nnames=data/cfg/obj.names", "cfg/obj.names": "cat"}, "."),
        ({"train.txt": "./images/a/1.png\nimages/a/2.png", "val.txt": "/old/b/1.png", "classes.txt": "cat"}, "."),
    ],
)
def test_yolos_ways_to_state_splits(files, give, root):
    images(root, "images/a/1.png images/a/2.png images/b/1.png")
    lists = {"x.txt": "data/images/a/1.png\ndata/images/a/2.png", "y.txt": "data/images/b/1.png"}
    for name, text in (files | lists | {"labels/a/1.txt": LINE, "labels/b/1.txt": f"{LINE}\n{LINE}"}).items():
        write(root / name, text)
    assert found(root / give, root) == "images/a/1.png images/a/2.png"
    assert [image.labels for image in read_annotations(root / give)] == [["cat"], []]
    assert [image.labels for image in read_annotations(root / give, "val")] == [["cat", "cat"]]
    assert found(root / "y.txt", root) == "images/b/1.png"
    with pytest.raises(NoSuchSplitError):
        read_annotations(root / give, "test")


def test_class_lists_are_found_above_and_must_agree(root):
    images(root, "train/images/1.png")
    write(root / "train" / "labels" / "1.txt", LINE)
    write(root / "data.yaml", "names: [cat, dog]")
    assert read_annotations(root / "train" / "labels").classes == ["cat"]
    write(root / "train" / "labels" / "classes.txt", "dog\ncat")
    with pytest.raises(AnnotationError, match=r"class 0 is 'dog' in .*classes\.txt, but 'cat' in .*data\.yaml"):
        read_annotations(root)


XML = "<annotation><object><name>a</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox>"
XML += "</object></annotation>"
ROWS = {number: f"path,x1,y1,x2,y2,class\n{number}.png,1,1,5,5,a" for number in (1, 2)}
VOC, YOLO = {"xml/1.xml": XML, "xml/2.xml": XML}, {"labels/1.txt": LINE, "labels/2.txt": LINE}


@pytest.mark.parametrize(
    ("present", "files"),
    [
        ("training/train/1.png training/test/2.png", {"training/train/1.xml": XML, "training/test/2.xml": XML}),
        ("images/1.png images/2.png", VOC | {"data/train_labels.csv": ROWS[1], "data/test_labels.csv": ROWS[2]}),
        ("images/1.png images/2.png", VOC | {"train.txt": "images/1.png xml/1.xml", "test.txt": "2"}),
        ("images/1.png images/2.png", YOLO | {"ImageSets/Main/train.txt": "1", "ImageSets/Main/test.txt": "2"}),
        ("images/train/1.png images/test/2.png", YOLO),
        ("images/1.png images/2.png", {"labels/train/1.txt": LINE, "labels/test/2.txt": LINE}),
        ("images/1.png images/test/2.png", YOLO | {"data.yaml": "train: images\ntest: images/test\nnames: [a]"}),
    ],
)
def test_however_splits_are_shown_no_test_image_is_trained_on(present, files, root):
    images(root, present)
    for name, text in files.items():
        write(root / name, text)
    assert [found(root, root), found(root, root, "test")] == present.split()


def test_folds_are_not_joined(root):
    images(root, "images/1.png images/2.png")
    for name, text in (YOLO | {"fold1/train.txt": "images/1.png", "fold2/train.txt": "images/2.png"}).items():
        write(root / name, text)
    with pytest.raises(AnnotationError, match=r"both .*fold1.* and .*fold2.* look like the split train"):
        read_annotations(root)


def test_what_training_tools_leave_behind_is_no_label(root):
    images(root, "images/1.png runs/detect/predict/2.png logs/loss.png")
    left_behind = {
        "runs/detect/predict/labels/2.txt": LINE,
        "logs/loss.txt": "0.5",
        "anchors.txt": "10,13, 16,30, 33,23",
    }
    for name, text in (left_behind | {"labels/1.txt": LINE, "other/coco.names": "person"}).items():
        write(root / name, text)
    (root / "notes.txt").symlink_to(root / "gone")
    assert (found(root, root), read_annotations(root).classes) == ("images/1.png", ["0"])


def test_a_config_may_bring_in_another_set_and_its_images_must_exist(root):
    images(root, "v1/images/train/1.png v2/images/train/1.png")
    for version in ("v1", "v2"):
        write(root / version / "labels" / "train" / "1.txt", LINE)
    write(root / "v2" / "data.yaml", "train: [Images/Train, ../v1/images/train]\nnames: [cat]")
    assert found(root / "v2", root) == "v2/images/train/1.png v1/images/train/1.png"
    assert [image.labels for image in read_annotations(root / "v2")] == [["cat"], ["cat"]]
    write(root / "v2" / "labels" / "train" / "2.txt", LINE)
    with pytest.raises(AnnotationError, match=r"2\.txt: there is no image of that name"):
        read_annotations(root / "v2")


def test_a_stated_split_chooses_among_images_of_one_name(root):
    images(root, "train/1.png test/1.png")
    write(root / "a.csv", "path,x1,y1,x2,y2,class,split\n1.png,1,1,5,5,a,test")
    assert found(root / "a.csv", root, "test") == "test/1.png"


def test_cocos_other_files_are_passed_over_but_not_labels_of_a_like_name(root):
    images(root, "stuff_1.png 2.png")
    write(root / "captions_train2017.json", {"images": [{"file_name": "2.png"}]})
    write(root / "stuff_1.xml", XML)
    write(root / "2.xml", XML)
    assert found(root, root) == "2.png stuff_1.png"


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("{}/1.png", "{}/1.txt"),
        ("{}/images/1.png", "{}/labels/1.txt"),
        ("images/{}/1.png", "labels/{}/1.txt"),
        ("{}/images/left/1.png", "{}/boxes.csv"),
        ("frames/{}/images/1.png", "boxes.csv"),
    ],
)
def test_each_of_many_videos_has_its_own_frame_and_they_are_not_all_compared(image, labels, root, monkeypatch):
    videos = [f"video{number:02}" for number in range(30)]
    for number, video in enumerate(videos):
        (root / image.format(video)).parent.mkdir(parents=True)
        Image.new("RGB", (8, 8), number).save(root / image.format(video))
        if labels.endswith(".txt"):
            write(root / labels.format(video), LINE)
        elif "{}" in labels:
            table(root / labels.format(video), "1.png")
    if "{}" not in labels:
        table(root / labels, " ".join(rf"D:\old\{video}\images\1.png" for video in videos))

    compared, match = [], finding._Search._match
    monkeypatch.setattr(finding._Search, "_match", lambda *given: compared.append(given) or match(*given))
    assert found(root, root) == " ".join(map(image.format, videos))
    assert len(compared) <= 2 * len(videos)
