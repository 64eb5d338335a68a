"""Telling splits from classes."""

import pytest

import resnet_keras as rk
from resnet_keras.training.folders import read_class_folders


def lay_out(root, folders):
    for folder in folders.split():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for index in range(4):
            (root / folder / f"{index}.png").touch()
    return root


def homes(root, examples):
    return {path.relative_to(root).parts[0] for path, _ in examples}


@pytest.mark.parametrize(
    ("train", "other", "validates"),
    [
        ("train", "val", True),
        ("training", "validation", True),
        ("Train", "Valid", True),
        ("training_set", "test_set", False),
        ("seg_train", "seg_test", False),
        ("PetsTrain", "PetsVal", True),
        ("train", "eval", False),
    ],
)
def test_split_folders_are_never_classes(train, other, validates, tmp_path):
    data = read_class_folders(lay_out(tmp_path, f"{train}/cat {train}/dog {other}/cat {other}/dog"), 0.25, 0)
    assert (data.classes, homes(tmp_path, data.train)) == (["cat", "dog"], {train})
    assert homes(tmp_path, data.validation) == {other if validates else train}
    assert len(data.unused) == (0 if validates else 8)


@pytest.mark.parametrize(
    "folders",
    ["bus car train", "bus/a train/a", "freight_train passenger_train", "beaker test_tube", "cat/a cat/b dog/a dog/b"],
)
def test_classes_may_be_named_like_splits(folders, tmp_path):
    data = read_class_folders(lay_out(tmp_path, folders), 0.25, 0)
    assert data.classes == sorted({folder.partition("/")[0] for folder in folders.split()})
    assert not data.unused


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("bus/a bus/b train/steam train/diesel test_tube", "may be a split or a class"),
        ("train test", "needs a folder of images for each"),
        ("bus car train/steam train/diesel", "may be a split or a class"),
        ("learn/cat learn/dog test/cat test/dog", "may be a split or a class"),
        ("train_1/cat train_1/dog train_2/cat train_2/dog", "both train_1 and train_2"),
        ("train/cat train/dog val/Cat", "not trained: Cat"),
    ],
)
def test_a_doubtful_layout_is_refused(folders, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_class_folders(lay_out(tmp_path, folders), 0.25, 0)


def test_splits_may_be_wrapped_in_one_more_folder(tmp_path):
    folders = "seg_train/seg_train/cat seg_train/seg_train/dog seg_test/seg_test/cat seg_test/seg_test/dog seg_pred/x"
    data = read_class_folders(lay_out(tmp_path, f"{folders} seg_train/seg_train/@eaDir"), 0, 0)
    assert (data.classes, len(data.train), len(data.unused)) == (["cat", "dog"], 8, 12)


def test_linked_folders_are_read_and_circles_are_not(tmp_path):
    root = lay_out(tmp_path, "data/cat data/dog store") / "data"
    (root / "cat" / "more").symlink_to(tmp_path / "store")
    (root / "dog" / "up").symlink_to(tmp_path)
    (tmp_path / "store" / "back").symlink_to(root / "cat")
    assert len(rk.list_images(root)) == 12
    assert [label for _, label in read_class_folders(root, 0, 0).train] == [0] * 8 + [1] * 4
    (root / "bird").symlink_to(tmp_path / "unplugged")
    with pytest.raises(FileNotFoundError, match="bird is a link"):
        read_class_folders(root, 0, 0)
