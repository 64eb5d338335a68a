"""What the detector's training decides by itself: sizes, room for objects, validation, and the use of its time."""

import itertools
import math
import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras import detection, resnet
from resnet_keras.detection import Annotations, Scores
from resnet_keras.detection.settings import backbone_weights
from resnet_keras.detection.training import feeding, pacing, replay, validating
from resnet_keras.detection.training.augmenting import Variety
from resnet_keras.training.run import Run, read_record
from resnet_keras.utils import hardware
from tests.detection.made_up import annotated
from tests.helpers import TINY_BASIC, assert_close, pixels, randomise
from tests.training import jobs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return jobs.write_data(tmp_path_factory.mktemp("data"), [(160, 128)] * 10)


def test_the_default_backbone_was_trained_on_coco_where_there_is_one():
    asked = [(None, None), (50, "torchvision"), (18, None), (None, "keras-frcnn")]
    assert [backbone_weights("auto", *pair) for pair in asked] == ["resnet50.detr_coco"] * 2 + ["imagenet"] * 2


@pytest.mark.parametrize(
    ("image", "side", "size"),
    [((200, 200), 50, 224), ((4000, 3000), 400, 480), ((640, 480), 8, 800), ((4000, 3000), 40, 1504)],
)
def test_the_size_keeps_small_objects_visible(image, side, size):
    assert detection.fit_to(Annotations([annotated([(0, 0, side, side)], size=image)]))["size"] == size


def test_the_size_stops_growing_where_large_objects_would_need_large_crops():
    data = Annotations([annotated([(0, 0, 15, 15)] * 9 + [(0, 0, 1000, 900)] * 2, size=(4000, 3000))])
    assert (detection.fit_to(data)["size"], feeding.crop_side(data, 1536)) == (1536, 768)


@pytest.mark.parametrize(
    ("lengths", "size", "side"),
    [([60] * 30 + [400], 480, 320), ([100] * 30, 480, None), ([60] * 8 + [400] * 2, 480, None), ([60], 320, None)],
)
def test_a_run_by_the_clock_takes_crops_where_they_cut_few_objects(lengths, size, side):
    data = Annotations([annotated([(0, 0, length, 50) for length in lengths], size=(640, 480))])
    assert (feeding.crop_side(data, size, is_timed=True), feeding.crop_side(data, size)) == (side, None)


def test_the_room_for_objects_follows_the_data_and_is_saved(tmp_path):
    def fitted(count):
        return detection.fit_to(Annotations([annotated([(0, 0, 9, 9)] * count)]), 128)

    assert [fitted(count)["most_objects"] for count in (1, 66, 67, 9000)] == [100, 100, 200, 10_000]
    with pytest.raises(ValueError, match=r"made_up\.png has 10001 objects"):
        fitted(10_001)

    model = detection.FasterRCNN(**fitted(150), depth=TINY_BASIC, weights=None, channels=8, weigh_scores=False)
    for head in model.box_heads:  # It is sure that everything is an object.
        head.get_layer("box_class").bias.assign([0, 9])
    model.save(tmp_path / "crowded.keras")
    with pytest.warns(UserWarning, match="more objects than the 300"):
        assert len(detection.load(tmp_path / "crowded.keras").detect(pixels(128, 200, 1))[0]) == 300


def test_a_sure_class_on_a_loose_box_passes_the_usual_cut():
    model = detection.FasterRCNN(["a"], TINY_BASIC, None, anchors=[(40, 40)], size=64, channels=8)
    layers = [model.pyramid.get_layer("rpn3"), *(head.get_layer("box_class") for head in model.box_heads)]
    # Each anchor expects an IoU of a quarter, and the two heads give the class 0.9 and 0.5.
    for layer, bias in zip(layers, ([np.log(1 / 3), 0, 0, 0, 0], [0, np.log(9)], [0, 0]), strict=True):
        layer.set_weights([np.zeros(layer.kernel.shape), np.array(bias)])
    assert model.detect(pixels(64, 64, 1))[0].scores[0] == pytest.approx((0.7 * 0.25**0.5) ** 0.5)


@given(st.lists(st.text("abcdefgh", max_size=3), max_size=120), st.integers(0, 9))
def test_holding_out_loses_no_image_and_leaves_every_class_half_of_its_own(labels, seed):
    data = Annotations([annotated([(0, 0, 9, 9)] * len(own), own) for own in [*labels, *"a" * 30, "z"]])
    training, held_out = validating.hold_out(data, 0.1, 12, seed)
    assert Counter([*training, *(held_out or ())]) == Counter(data)
    assert len(held_out or ()) == (min(len(data) // 10, 12) if len(data) >= 50 else 0)
    for name in data.classes:
        assert 2 * sum(name in image.labels for image in training) >= sum(name in image.labels for image in data)


def test_a_sample_to_score_always_has_an_object():
    data = Annotations([*(annotated([]) for _ in range(99)), annotated([(0, 0, 9, 9)])])
    sample = validating.at_most(data, 5)
    assert len(set(sample)) == 5 and sample.classes == ["a"]


def test_the_best_epoch_is_kept_even_across_a_stop(folder, tmp_path, monkeypatch, capsys):
    scripted, weights, store = iter([0.2, 0.5, 0.4, 0.3]), [], Run.store

    def evaluate(model, data, *_, **__):
        weights.append(model.get_weights())
        return Scores({"red": 1.0}, {"red": next(scripted)})

    def store_and_stop(self, phase, arrays):
        store(self, phase, arrays)
        if phase == "detector" and len(weights) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(validating, "evaluate", evaluate)
    monkeypatch.setattr("resnet_keras.training.driver.CHECKPOINT_SECONDS", 0)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "store", store_and_stop)
        jobs.detect(folder, tmp_path, validation=0.5, epochs=4, trainable=False)
    jobs.detect(folder, tmp_path, validation=0.5, epochs=4, trainable=False)
    assert_close(detection.load(tmp_path).get_weights(), weights[1], 0)
    assert "best epoch: validation mAP50 1.000, mAP 0.500, on 5 images" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.glob("[!.]*")) == [
        "curves.png",
        "detector.keras",
        "history.csv",
        "run.json",
    ]


def test_by_default_a_cpu_trains_the_new_layers_first_and_a_stopped_run_goes_on(folder, tmp_path, monkeypatch, capsys):
    store, stems = Run.store, {}

    def store_and_stop(self, phase, arrays):
        store(self, phase, arrays)
        stems[phase] = arrays[1]  # The first of the weights is the stem's kernel.
        if phase == "head":
            raise KeyboardInterrupt

    monkeypatch.setattr(pacing, "SECONDS_ON_A_CPU", 1e-9)  # Each phase then takes the fewest steps that it may.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Run, "store", store_and_stop)
        jobs.detect(folder, tmp_path, epochs=None, trainable=True)
    model, log = jobs.detect(folder, tmp_path, epochs=None, trainable=True), capsys.readouterr().err
    assert "Resuming head at step 5" in log and "This takes a few seconds" in log
    assert dict(re.findall(r"(head|detector): (\d+)step", log)) == {"head": "8", "detector": "3"}
    start = resnet(weights=folder / "start.h5").get_weights()[0]
    assert np.array_equal(stems["head"], start) and not np.array_equal(model.get_weights()[0], start)


def run_through(schedules, seconds_a_step):
    """The steps of each phase, on a machine where the first one's are four times as quick as the second's."""
    head, detector = schedules

    def steps_of(schedule, pace):
        return next(steps for steps in itertools.count(1) if schedule.progress(steps, steps * pace) >= 1)

    first = steps_of(head, seconds_a_step / 4) if head else 0
    if head and detector:
        detector = pacing.what_is_left(detector, first, first * seconds_a_step / 4)
    return first, steps_of(detector, seconds_a_step) if detector else 0


@given(st.integers(1, 10_000), st.integers(1, 16), st.booleans(), st.booleans(), st.floats(0.01, 10))
def test_the_phases_see_every_image_and_take_longer_only_for_that(images, batch_size, replays, learns, pace):
    first, second = run_through(pacing.by_the_clock(images, batch_size, 1e-3, replays, learns), pace)
    assert (math.ceil(first / replay.USES) + second) * batch_size >= images
    one_pass = (images / batch_size + 3) * pace
    assert (first / 4 + second) * pace <= max(600, 240 + one_pass) + 2 * pace


@pytest.mark.parametrize(("pace", "steps"), [(0.5, (600, 1050)), (2, (600, 150)), (4, (360, 60))])
def test_a_slow_machine_spends_more_of_its_time_on_the_new_layers(pace, steps):
    assert run_through(pacing.by_the_clock(200, 2, 1e-3, True, True), pace) == steps


def test_only_a_run_that_repeats_many_images_varies_them_strongly():
    runs = [(500, 30, 480), (500, None, 224), (500, None, 480), (500, 8, 224), (5000, 6, 480), (5000, None, 224)]
    assert [pacing.gains_from_strong_variety(*run) for run in runs] == [True] * 2 + [False] * 4


def test_a_gpu_sees_ten_times_the_images_with_strong_augmentation(folder, tmp_path, monkeypatch):
    asked = {}

    def record(training, classes, size, batch_size, seed, variety, *others):
        asked.update(read_record(tmp_path)[1], variety=variety)
        raise KeyboardInterrupt

    monkeypatch.setattr(hardware, "gpus", lambda: [hardware.Gpu("any", None)])
    monkeypatch.setattr("resnet_keras.training.strategy._default_strategy", lambda: None)
    monkeypatch.setattr(feeding, "training_batches", record)
    data = Annotations(detection.read_annotations(folder / "boxes").images * 40)
    with pytest.raises(KeyboardInterrupt):
        detection.train(data, tmp_path, 0, weights=folder / "start.h5")
    assert (asked["epochs"], asked["batch size"], asked["variety"]) == (30, 8, Variety(strong=True))


def test_replayed_maps_give_the_losses_of_their_images_within_the_memory_limit(folder, monkeypatch):
    data = detection.read_annotations(folder / "boxes")
    model = detection.FasterRCNN(data.classes, TINY_BASIC, None, size=96, channels=16)
    batches = feeding.training_batches(data, data.classes, 96, 2, 0, Variety(), None)
    computed, at = [], batches.at
    monkeypatch.setattr(batches, "at", lambda step, *part: computed.append(step) or at(step, *part))
    monkeypatch.setattr(replay, "MOST_BYTES", 400_000)
    replayed = replay.Replay(randomise(model), batches, "float32")

    (inputs, truth), (maps, same_truth) = (
        next(one.on_device(range(n, n + 1))) for one, n in ((batches, batches.per_epoch - 1), (replayed, 0))
    )
    ours, expected = replayed.figures(maps, same_truth), model.losses_of(inputs, truth, model(inputs))
    assert_close([ours["rpn_class"], ours["rpn_box"]], [expected["rpn_class"], expected["rpn_box"]], 0.01)

    computed.clear()
    for step in range(30 * replay.USES):
        replayed.at(step)
        assert sum(one.nbytes for inputs, _ in replayed._kept.values() for one in inputs["maps"]) <= 400_000
    # A batch is computed again only if larger ones than usual have pushed it out.
    backwards = np.arange(30 * batches.per_epoch).reshape(30, -1)[:, ::-1].ravel().tolist()[:30]
    assert set(backwards[replay.USES :]) <= set(computed) <= set(backwards) and len(computed) < 36
