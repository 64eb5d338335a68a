"""Tables of paths and labels, as people save them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.training.folders import read_class_folders, read_held_out
from resnet_keras.training.label_tables import read_label_table

ROWS = [("cat", "1"), ("cat", "2"), ("dog", "1"), ("dog", "3")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for split in ("train", "test"):
        for label, number in ROWS:
            (folder / split / label).mkdir(parents=True, exist_ok=True)
            (folder / split / label / f"{number}.jpg").touch()
    return folder


def read(folder, text, name="train.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return read_label_table(folder / name)


@given(
    st.sampled_from(",;\t|"),
    st.sampled_from([("path", "label"), ("File Name", "CLASS"), ("id", "breed")]),
    st.sampled_from(["train/{0}/{1}.jpg", "C:\\me\\train\\{0}\\{1}.jpg", "{0}/{1}.JPG", "{1}.jpg", "{1}"]),
    st.sampled_from(["", "\ufeff", "My photos\n\n"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.booleans(),
)
def test_any_way_of_saving_gives_the_same_images(folder, delimiter, header, path, start, line_end, label_first):
    rows = [header, *((path.format(label, number), label) for label, number in ROWS)]
    text = start + line_end.join(delimiter.join(row[::-1] if label_first else row) for row in rows)
    expected = {name: sorted((folder / "train" / name).iterdir()) for name in ("cat", "dog")}
    assert read(folder, text) == {"": expected}


@pytest.mark.parametrize("path", ["D:/old/{0}/{1}.jpg", "{1}.jpg"])
def test_classes_whose_images_have_the_same_names(path, tmp_path):
    expected = {label: [tmp_path / label / f"{number}.jpg" for number in (1, 2)] for label in ("cat", "cow", "dog")}
    for label, images in expected.items():
        (tmp_path / label).mkdir()
        for image in images:
            image.touch()
    lines = [f"{path.format(label, number)},{label}" for label in expected for number in (1, 2)]
    assert read(tmp_path, "\n".join(lines)) == {"": expected}


def test_a_number_is_one_class_however_it_is_written(folder):
    text = "Cells,,\ntrain/cat/1.jpg,10,\ntrain/cat/2.jpg,10.0,\ntrain/dog/1.jpg,1.0E+01,\ntrain/dog/3.jpg,\uff110,"
    assert list(read(folder, text)[""]) == ["10"]


def test_splits_are_kept_apart(folder):
    lines = [f"{number}.jpg,{label},{split}" for split in ("Train", "test") for label, number in ROWS]
    read(folder, "\n".join(["image,label,split", *lines]), "all.csv")
    data, (_, held_out) = read_class_folders(folder / "all.csv", 0, 0), read_held_out(folder / "all.csv", None, [])
    assert {path.parts[-3] for path, _ in data.train} == {"train"}
    assert data.unused == held_out["cat"] + held_out["dog"] == sorted(folder.glob("test/*/*"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,label\n1.jpg,cat\n3.jpg,dog", "in both"),
        ("path,label\ntrain/cat/1.jpg,cat\ntrain/cat/9.jpg,dog", "line 3: there is no image"),
        ("train/cat/1.jpg,cat\ntrain/cat/1.jpg,dog", "another class"),
        ("D:/train/cat/2.jpg,cat\nD:/train/cat/2.jpg,dog", "line 2: .* has another class in .*line 1"),
        ("train/cat/1.jpg,cat\ntrain/cat/2.jpg,Cat", "is spelt"),
        ("train/cat/1.jpg,cat\ntrain/cat/2.jpg,", "no class"),
        ("train/cat/1.jpg,cat\ntrain/cat/2.jpg,cat,dog", "expected 2 fields"),
        ("path,label,class\ntrain/cat/1.jpg,cat,0", "may be the class"),
        ("path,label,split\ntrain/cat/1.jpg,cat,trian", "must be train"),
        ("path,age\ntrain/cat/1.jpg,3", "needs a header"),
        ("train/cat/1.jpg,1\ntrain/cat/2.jpg,#DIV/0!", "line 2: the row has no class"),
        ("train/cat/1.jpg,cat\0", "control character"),
        ("path,label\n", "no images"),
    ],
)
def test_what_is_unclear_is_named(text, cause, folder):
    with pytest.raises(ValueError, match=cause):
        read(folder, text, "labels.csv")
