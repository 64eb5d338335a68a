"""What a file does not record is asked for, and what is assumed is said."""

import json

import keras
import numpy as np
import pytest
from keras import layers

import resnet_keras as rk
from resnet_keras_cli import run
from tests.helpers import TINY, assert_close, pixels, randomise, tiny
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.fixture(scope="module")
def bare():
    """A model that was fed whatever its script chose, with a max pool."""
    return tiny("keras-applications", classes=5, classifier_activation=None, pooling="max", include_preprocessing=False)


def theirs(model, path, weightless=(), **heads):
    weights = w.renamed(weights_of(model), "apps")
    top = weights.pop("predictions", None)
    return str(w.classic(path, weights | (heads or {"dense_3": top}), weightless))


def test_one_message_lists_every_missing_fact(bare, tmp_path):
    path = theirs(bare, tmp_path / "w.h5")
    with pytest.raises(rk.WeightsError) as raised:
        rk.resnet(weights=path)
    missing, assumed = str(raised.value).split("Also check")
    assert all(text in missing for text in ("pixels='-1..1'", "--pixels", "pooling='max'"))
    assert "classifier_activation='sigmoid'" in assumed


@pytest.mark.parametrize(
    ("stated", "feed"),
    [
        ("caffe", lambda x: keras.applications.resnet.preprocess_input(x.copy())),
        ("torch", lambda x: keras.applications.densenet.preprocess_input(x.copy())),
        ("0..1", lambda x: x / 255),
        ("-1..1", lambda x: x / 127.5 - 1),
        ("0..255", lambda x: x),
        ({"mean": [0.5, 0.4, 0.3], "std": 0.25}, lambda x: (x / 255 - [0.5, 0.4, 0.3]) / 0.25),
        ({"mean": [100, 110, 120], "std": 1, "bgr": True}, lambda x: x[..., ::-1] - [100, 110, 120]),
    ],
)
def test_stated_pixels(stated, feed, bare, tmp_path):
    path = theirs(bare, tmp_path / "w.h5", ["global_max_pooling2d"])
    assert_close(rk.resnet(weights=path, pixels=stated, classifier_activation=None)(pixels()), bare(feed(pixels())))


def test_the_commands_take_the_facts_and_convert_records_them(bare, tmp_path, capsys):
    path, new = theirs(bare, tmp_path / "w.h5"), str(tmp_path / "new.h5")
    assert run(["convert", path, new]) == 1
    assert "--pixels" in capsys.readouterr().err
    assert (
        run(["convert", path, new, "--pixels", "-1..1", "--pooling", "max", "--classifier-activation", "sigmoid"]) == 0
    )
    assert_close(rk.resnet(weights=new)(pixels()), keras.ops.sigmoid(bare(pixels() / 127.5 - 1)))
    assert run(["classify", "--weights", path, "--pixels", '{"mean": 0.5, "std": 0.5}', "--pooling", "max"]) == 0


def test_inspect_tells_recorded_from_assumed_and_prints_a_line_that_works(bare, tmp_path, capsys):
    assert run(["inspect", theirs(bare, tmp_path / "w.h5", ["global_max_pooling2d"]), "--json"]) == 0
    said = json.loads(capsys.readouterr().out)
    assert (said["recorded"], said["missing"]) == (["pooling"], ["pixels"])
    assert "classifier_activation" in said["assumed"]
    assert eval(said["python"]).output.shape == (None, 5)


def test_inspect_refuses_what_resnet_refuses(tmp_path, capsys):
    state = w.state_dict(weights_of(tiny()))
    state["conv1.weight"] = state["conv1.weight"][..., :3, :3].copy()
    assert run(["inspect", str(w.safe(tmp_path / "cifar", state))]) == 1
    out, errors = capsys.readouterr()
    assert "CIFAR" in errors and "rk.resnet" not in out


def test_a_listed_step_without_settings_is_not_dropped(bare, tmp_path):
    path = theirs(bare, tmp_path / "w.h5", ["up_sampling2d"])
    with pytest.raises(rk.WeightsError, match=r"lists up_sampling2d.*include_preprocessing=False"):
        rk.resnet(weights=path, pixels="caffe", include_top=False)


def with_head(*head, variant="keras-applications"):
    backbone = rk.resnet(TINY, None, variant, include_top=False, input_shape=(41, 64, 3))
    return keras.Sequential([backbone, *head])


def test_a_head_that_no_file_describes_loads_by_order_and_shape(tmp_path):
    hidden = [layers.Dense(128, "relu", name="z"), layers.Dense(128, "tanh", name="dense"), layers.Dense(3, name="a")]
    source = randomise(with_head(layers.GlobalAveragePooling2D(), *hidden))
    path = theirs(source.layers[0], tmp_path / "w.h5", **{layer.name: layer.get_weights() for layer in hidden})
    with pytest.raises(rk.WeightsError, match=r"(?s)z \(128, 128\).*rk\.load_weights\(model, .*pixels=\.\.\."):
        rk.resnet(weights=path)
    model = with_head(
        layers.GlobalAveragePooling2D(), layers.Dense(128, "relu"), layers.Dense(128, "tanh"), layers.Dense(3)
    )
    assert "pixels" in rk.load_weights(model, path).assumed
    assert_close(model(pixels()), source(pixels()))
    rk.load_weights(model, path, pixels="0..1")
    assert model.layers[0].get_layer("preprocessing").pixels.std == (255, 255, 255)

    other = with_head(layers.GlobalAveragePooling2D(), layers.Dense(3, name="mine"))
    with pytest.raises(rk.WeightsError, match="would go unused, while the model's mine"):
        rk.load_weights(other, path)
    assert rk.load_weights(other, path, new_head=True).left == ["mine"]


def test_pytorchs_flattening_is_not_taken_for_that_of_keras(tmp_path):
    state = w.state_dict(weights_of(tiny(include_top=False))) | {"out.weight": np.eye(3, 512, dtype="float32")}
    path = w.safe(tmp_path / "w", state)
    with pytest.raises(rk.WeightsError, match="Permute"):
        rk.load_weights(with_head(layers.Flatten(), layers.Dense(3, use_bias=False), variant="torchvision"), path)
    head = [layers.Permute((3, 1, 2)), layers.Flatten(), layers.Dense(3, use_bias=False)]
    assert not rk.load_weights(with_head(*head, variant="torchvision"), path).left
