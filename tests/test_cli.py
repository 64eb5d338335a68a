import json
import signal

import keras
import numpy as np
import pytest

import resnet_keras as rk
from resnet_keras_cli import run
from tests.helpers import assert_close, pixels, start_python, tiny
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.fixture
def weights(tmp_path):
    return str(w.classic(tmp_path / "old.h5", weights_of(tiny("keras-2.2", classes=1000)), ["pool1_pad"]))


def test_classify_labels_the_bundled_photo(pretrained, capsys):
    assert run(["classify", "--depth", "18"]) == 0
    out, errors = capsys.readouterr()
    assert "cat" in out.splitlines()[1]
    assert "Ran on" in errors


def test_an_unreadable_image_is_named_and_sets_the_status(weights, tmp_path, capsys):
    (tmp_path / "bad.jpg").write_text("no")
    assert run(["classify", str(tmp_path / "bad.jpg"), str(rk.SAMPLE_PHOTO), "--weights", weights, "--json"]) == 1
    out, errors = capsys.readouterr()
    line = json.loads(out)
    assert (line["image"], list(line["predictions"][0])) == (str(rk.SAMPLE_PHOTO), ["label", "index", "score"])
    assert "bad.jpg" in errors


def test_embed(weights, tmp_path, capsys):
    expected, command = (
        rk.embed(tiny("keras-2.2"), rk.SAMPLE_PHOTO),
        ["embed", str(rk.SAMPLE_PHOTO), "--weights", weights],
    )
    assert run([*command, "--json"]) == run([*command, "--out", str(tmp_path / "e.npz")]) == 0
    assert_close(np.array([json.loads(capsys.readouterr().out)["embedding"]]), expected)
    assert_close(np.load(tmp_path / "e.npz")["embeddings"], expected)


def test_inspect_prints_python_that_opens_the_file(tmp_path, capsys):
    path, names = w.safe(tmp_path / "it's.bin", w.state_dict(weights_of(tiny()))), {}
    assert run(["inspect", str(path)]) == 0
    facts, code = capsys.readouterr().out.split("\n\n")
    assert "torchvision or pytorch-frcnn" in facts
    exec(code, names)
    assert_close(names["model"](pixels()), keras.ops.softmax(tiny()(pixels())))


def test_convert_and_export(weights, tmp_path):
    expected = rk.resnet(weights=weights)(pixels())
    for name, load in (("new.h5", lambda path: rk.resnet(weights=path)), ("new.keras", keras.saving.load_model)):
        assert run(["convert", weights, str(tmp_path / name)]) == 0
        assert_close(load(tmp_path / name)(pixels()), expected)
    assert run(["convert", weights, weights]) == 1
    assert run(["export", weights, str(tmp_path / "m.onnx")]) == 0
    assert (tmp_path / "m.onnx").exists()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_death_in_native_code_is_reported_but_a_stop_is_not(stop):
    code = f"""
import os, resnet_keras_cli
def die(_):
    os.write(2, b"bad_alloc, with growth " + os.environb[b"TF_FORCE_GPU_ALLOW_GROWTH"] + b"\\nsmall talk\\n")
    os.kill(os.getpid(), {stop})
resnet_keras_cli.run = die
resnet_keras_cli.main()"""
    _, errors = (process := start_python(code, "train")).communicate(timeout=60)
    assert process.returncode == -stop
    if stop == signal.SIGKILL:
        assert "lower --batch-size" in errors and errors.endswith("bad_alloc, with growth true\n")
    else:
        assert errors == ""


@pytest.mark.parametrize(("arguments", "cause"), [(["inspect", "README.md"], "not an HDF5"), (["embed"], "images")])
def test_a_mistake_is_one_line_without_tensorflows_logs(arguments, cause):
    process = start_python("import sys, resnet_keras_cli; sys.exit(resnet_keras_cli.main())", *arguments)
    out, errors = process.communicate(timeout=120)
    assert (bool(process.returncode), out, len(errors.splitlines())) == (True, "", 1)
    assert cause in errors
