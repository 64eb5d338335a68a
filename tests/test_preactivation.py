"""ResNet v2, and Wide ResNet."""

import h5py
import keras
import pytest

import resnet_keras as rk
from tests.helpers import TINY, assert_close, pixels, randomise, tiny
from tests.reference import weights_of
from tests.weights import writing as w


@pytest.mark.slow
@pytest.mark.parametrize("depth", [50, 101, 152])
def test_equals_keras_applications(depth, tmp_path):
    theirs = getattr(keras.applications, f"ResNet{depth}V2")(weights=None, include_top=False)
    randomise(theirs).save_weights(path := tmp_path / "v2.weights.h5")
    if depth == 50:  # Earlier releases of Keras stored no names.
        with h5py.File(path, "r+") as file:
            file.visititems(lambda _, entry: entry.attrs.clear())
    ours = rk.resnet(depth, path)
    for x in (pixels(64, 64, 1), pixels(45, 71, 1)):
        assert_close(ours(x), theirs(keras.applications.resnet_v2.preprocess_input(x.copy())))
    assert [stage.stride for stage in rk.stages(ours).values()] == [2, 8, 16, 32, 32]
    path.unlink()


@pytest.mark.parametrize("name", ["m.keras", "m.weights.h5", "ours.h5"])
@pytest.mark.parametrize(
    "arguments", [{"variant": "keras-v2"}, {"width_factor": 2}, {"variant": "detectron2"}], ids=str
)
def test_reopens_from_each_of_our_files(arguments, name, tmp_path):
    model = tiny(**arguments)
    save = {"m.keras": model.save, "m.weights.h5": model.save_weights}
    save.get(name, lambda path: rk.save_weights(model, path))(tmp_path / name)
    assert_close(rk.resnet(weights=tmp_path / name, classifier_activation=None)(pixels()), model(pixels()))


def test_the_fast_path_and_the_stages():
    model = tiny("keras-v2", trainable=(5,))
    assert_close(rk.optimize(model)(pixels()), model(pixels()))
    assert_close(rk.Predictor(model)(pixels()), model(pixels()))
    assert {weight.path[:5] for weight in model.trainable_weights} == {"conv5", "fc5/k", "fc5/b"}
    maps = tiny("keras-v2", outputs=("C2", "C3", "C4", "C5"))(pixels())
    for name, stage in list(rk.stages(model).items())[1:]:
        assert maps[name].shape[1:] == (*stage.size(41, 64), stage.channels)


def test_a_state_dict_tells_its_width(tmp_path):
    model = tiny(width_factor=2)
    path = w.safe(tmp_path / "wide", w.state_dict(weights_of(model)))
    assert_close(rk.resnet(None, path, "torchvision", classifier_activation=None)(pixels()), model(pixels()))
    with pytest.raises(rk.WeightsError, match="width_factor=2, not 1"):
        rk.resnet(None, path, "torchvision", width_factor=1)


def test_what_cannot_take_them_says_so(tmp_path):
    for arguments in ({"variant": "keras-v2"}, {"width_factor": 2}):
        rk.save_weights(tiny(**arguments), tmp_path / "w.h5")
        with pytest.raises(ValueError, match="cannot be ResNet v2 or Wide ResNet"):
            rk.detection.FasterRCNN(["cat"], weights=tmp_path / "w.h5")
    with pytest.raises(ValueError, match="ResNet v2"):
        rk.frcnn.Network("keras-v2")
    with pytest.raises(ValueError, match="keeps its own strides"):
        rk.resnet(TINY, None, "keras-v2", output_stride=16)
