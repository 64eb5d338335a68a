import runpy
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import resnet_keras as rk
from resnet_keras_cli import run
from resnet_keras_cli.migration.patches import patch
from tests.helpers import TINY_BASIC, finish, start_python, tiny
from tests.old_checkout import write_checkout


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.py")}


def migrated(folder, capture, command=("git", "apply")):
    before = contents(folder)
    assert run(["migrate", str(folder)]) == 0
    out, errors = capture.readouterr()
    assert contents(folder) == before
    subprocess.run(command, input=out, cwd=folder, check=True, capture_output=True)
    return errors.decode()


@pytest.mark.slow
def test_a_migrated_checkout_trains_saves_and_tests_and_hides_no_failure(tmp_path, capsysbinary):
    write_checkout(tmp_path)
    migrated(tmp_path, capsysbinary)
    rk.save_weights(tiny("keras-frcnn", depth=TINY_BASIC), tmp_path / "start.h5")
    code = """
import os, runpy, sys, tests.helpers
os.chdir(sys.argv[1])
sys.path.insert(0, sys.argv[1])
for sys.argv in (["train.py", "start.h5", "logs"], ["test me.py"], ["train.py", "missing.h5", "logs"]):
    try:
        runpy.run_path(sys.argv[0])
    except FileNotFoundError:
        print("stopped")
"""
    lines = finish(start_python(code, tmp_path)).splitlines()
    assert lines == ["1 1", *["True", "[0 0]"] * 2, "model_0001.hdf5 64 1", "1 1", "no weights", "stopped"]
    assert (tmp_path / "pictures" / "1.png").exists()
    assert any(b"loss" in path.read_bytes() for path in (tmp_path / "logs").iterdir())


@pytest.mark.parametrize("command", [("git", "apply"), ("patch", "-p1")])
@pytest.mark.parametrize("style", [("\t", "\r\n", "cp1252"), ("  ", "\n", "utf-8")])
def test_the_patch_keeps_the_files_style_and_a_second_is_empty(style, command, tmp_path, capsysbinary):
    plain, styled, (indentation, line_end, encoding) = tmp_path / "plain", tmp_path / "styled", style
    write_checkout(plain)
    write_checkout(styled, *style)
    migrated(plain, capsysbinary)
    migrated(styled, capsysbinary, command)
    for name, data in contents(plain).items():
        assert contents(styled)[name] == data.decode().replace("    ", indentation).replace("\n", line_end).encode(
            encoding
        )
    assert b"# Not np.Inf, nor K.image_dim_ordering()." in contents(styled)["train.py"]
    assert run(["migrate", str(styled)]) == 0
    assert capsysbinary.readouterr().out == b""


def test_what_is_not_mended_is_listed_with_its_line(tmp_path, capsysbinary):
    write_checkout(tmp_path)
    (tmp_path / "mine.py").write_text("try:\n    model.load_weights(path)\nexcept: pass\nK.get_session()\n")
    (tmp_path / "older.py").write_text("\nprint 'map', average_precision_score(a, b)\n")
    notes = [line.strip() for line in migrated(tmp_path, capsysbinary).splitlines() if line.startswith(" ")]
    places = ["keras_frcnn/vgg.py", "mine.py:2", "mine.py:3", "mine.py:4", "older.py:2", "older.py:2"]
    assert [note.partition(": ")[0] for note in notes] == places
    assert "hides a failed load" in notes[2] and "not Python 3" in notes[5]


def test_training_gets_the_images_that_its_parser_files_under_train_and_val(tmp_path, capsysbinary):
    write_checkout(tmp_path)
    (tmp_path / "mine.py").write_text(
        "images = [{'imageset': name} for name in ('', 'val', 'test')]\n"
        "images[0]['imageset'] = 'train'\n"
        "chosen = [image['imageset'] for image in images if image['imageset'] == 'trainval']\n"
    )
    migrated(tmp_path, capsysbinary)
    assert runpy.run_path(str(tmp_path / "mine.py"))["chosen"] == ["train", "val"]


def test_another_project_is_refused_by_name(tmp_path, capsys):
    assert run(["migrate", str(tmp_path)]) == 1
    write_checkout(tmp_path)
    (tmp_path / "keras_frcnn" / "resnet.py").write_text("x = TimeDistributed(Dense(4096))(x)\n")
    assert run(["migrate", str(tmp_path)]) == 1
    out, errors = capsys.readouterr()
    assert not out and "not a keras-frcnn checkout" in errors and "kentaroy47" in errors


LINES = st.lists(st.sampled_from(["a\n", "b\r\n", "\n", "\r\n", "c\f\n", "-- d\n"]), min_size=1, max_size=9).map(
    "".join
)


@given(LINES, LINES, st.booleans())
def test_any_patch_applies_and_gives_the_new_lines(tmp_path_factory, old, new, ends_in_text):
    path = tmp_path_factory.mktemp("patch") / "x.py"
    old, new = old + "end" * ends_in_text, new.replace("\r", "") + "last"
    path.write_bytes(old.encode())
    subprocess.run(["git", "apply"], input=patch("x.py", old, new).encode(), cwd=path.parent, check=True)
    assert path.read_bytes().decode().replace("\r", "") == new
