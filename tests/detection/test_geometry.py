"""Boxes, anchors, matching, losses and scores, against cases worked out by hand."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.detection import AnnotatedImage, Annotations, Detection, aligning, anchors, boxes, proposals, targets
from resnet_keras.detection.evaluation import score
from resnet_keras.network.roi import RoiPoolingConv
from tests.helpers import assert_close


def floats(values):
    return tf.constant(values, tf.float32)


def random_boxes(seed, count=20):
    corner, size = np.random.default_rng(seed).uniform(5, 100, (2, count, 2))
    return floats(np.hstack([corner, corner + size]))


def test_iou():
    others = floats([[0, 0, 10, 10], [5, 0, 15, 10], [10, 10, 20, 20], [0, 0, 0, 0]])
    assert_close(boxes.iou(others[::3], others), np.array([[1, 1 / 3, 0, 0], [0, 0, 0, 0]]))


def test_coding():
    deltas = boxes.encode(floats([[5, 0, 25, 10]]), floats([[0, 0, 10, 20]]))
    assert_close(deltas, np.array([[1, -0.25, math.log(2), math.log(0.5)]]))


@given(st.integers(0, 999))
def test_decoding_undoes_encoding(seed):
    wanted, references = random_boxes(seed), random_boxes(seed + 1)
    assert_close(boxes.decode(boxes.encode(wanted, references), references), wanted)


def test_matching():
    true_boxes = floats([[[0, 0, 10, 10], [50, 50, 70, 70], [100, 0, 110, 10], [0, 0, 0, 0]]])
    truth = {"boxes": true_boxes, "labels": tf.constant([[2, 1, -1, 0]]), "seed": tf.constant([0])}
    candidates = floats([[[0, 0, 10, 8], [0, 0, 10, 4], [0, 0, 10, 2], [50, 50, 55, 55], [100, 0, 110, 10], [0] * 4]])
    assert targets.match(candidates, truth, 0.3, 0.7).numpy().tolist() == [[1, -1, 0, 0, -1, -1]]
    assert targets.match(candidates, truth, 0.3, 0.7, keep_best=True).numpy().tolist() == [[1, -1, 0, 1, -1, -1]]

    sampled, labels, deltas = targets.for_rois(candidates, truth)
    counted = labels != targets.IGNORED
    assert dict(zip(sampled.indices[counted].numpy(), labels[counted].numpy(), strict=True)) == {0: 2, 1: 0, 2: 0, 3: 0}
    assert_close(deltas[labels == 2], np.array([[0, 1 / 8, 0, math.log(10 / 8)]]))


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 99))
def test_sampling_keeps_the_share_of_objects(objects, background, seed):
    labels = tf.constant([[1] * objects + [0] * background + [-1] * 3])
    lots = targets.draw_lots(random_boxes(seed, labels.shape[1])[None], tf.constant([seed]))
    drawn = targets.sample(labels, lots, 8, 0.25)
    counted = drawn.indices[drawn.is_real].numpy()
    assert (drawn.of(labels, -1).numpy() == 1).sum() == min(objects, 2)
    assert len(set(counted)) == len(counted) == min(min(objects, 2) + background, 8)


def test_lots_are_even_and_change_with_the_seed():
    grid = anchors.grid([(32, 32), (40, 20)], 3, 100, 100, tf.constant([[800, 800]] * 2))
    first, second = targets.draw_lots(grid, tf.constant([7, 8])).numpy()
    assert np.abs(np.histogram(first, 10, (0, 1))[0] / len(first) - 0.1).max() < 0.01
    assert max(abs(np.corrcoef(first, other)[0, 1]) for other in (second, np.roll(first, 2))) < 0.03


def test_losses():
    labels = tf.constant([[1, 0, -1]])
    assert float(targets.objectness_loss(floats([[0, math.log(3), 99]]), labels)) == pytest.approx(math.log(8) / 2)
    logits = floats([[[0, math.log(3)], [0, 0], [99, 0]]])
    assert float(targets.class_loss(logits, labels)) == pytest.approx(math.log(8 / 3) / 2)
    assert float(targets.box_loss(tf.ones((1, 3, 4)), floats([[[1, 0, 3, 1]] * 3]), labels)) == pytest.approx(3 / 2)


def test_suppression_stays_within_a_class():
    found = proposals.select(floats([[[0, 0, 10, 10], [0, 0, 10, 9]]]), floats([[[0.9, 0.1], [0.8, 0.7]]]))
    assert found.labels[0].numpy().tolist() == [0, 1] + [-1] * 98
    assert_close(found.scores[0], np.array([0.9, 0.7] + [0] * 98))


@given(st.integers(0, 999))
def test_coverage_equals_a_search_of_the_grid(seed):
    shapes, wanted = [(20, 30), (70, 70), (200, 120)], random_boxes(seed)
    extent = tf.constant([[999, 999]])
    grid = tf.concat([anchors.grid([shape], anchors.level_of(shape), 30, 30, extent)[0] for shape in shapes], axis=0)
    assert_close(anchors.best_iou(shapes, wanted.numpy()), tf.reduce_max(boxes.iou(wanted, grid), axis=1))


def test_a_rare_class_gets_its_own_anchor():
    sizes = np.vstack([np.random.default_rng(0).uniform(80, 120, (500, 2)), [[12, 30]] * 3])
    assert (12, 30) in anchors.fit_shapes(np.hstack([0 * sizes, sizes]), np.array([0] * 500 + [1] * 3))


@pytest.mark.parametrize("align", [aligning.by_lookup, partial(aligning.by_products, extents=[[640, 512]] * 2)])
def test_the_pyramids_align_equals_the_layer_and_its_gradient(align):
    random = np.random.default_rng(0)
    maps = [floats(random.normal(size=(2, 512 // stride, 640 // stride, 3))) for stride in (8, 16, 32)]
    for level, side in enumerate((100, 300, 500)):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(maps)
            ours = align(maps, floats([[[7, 9, 7 + side, 9 + side]]] * 2))
            rois = floats([[[7, 9, side, side]]] * 2) / (8 << level)
            theirs = tf.reshape(RoiPoolingConv(7, 1, "align")([maps[level], rois]), (2, -1))
            losses = [tf.nn.l2_loss(crops) for crops in (ours, theirs)]
        assert_close(ours, theirs)
        assert_close(*(tape.gradient(loss, maps[level]) for loss in losses))


def test_difficult_objects_count_neither_for_nor_against():
    truth = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]], "float32")
    difficult = np.array([False, False, True])
    data = Annotations([AnnotatedImage(Path("a"), (99, 99), truth, ["a"] * 3, difficult, np.zeros(3, bool))])
    hit, on_difficult, miss, second_hit = (
        Detection("a", s, box) for s, box in ((0.9, truth[0]), (0.8, truth[2]), (0.7, (60, 0, 70, 9)), (0.6, truth[1]))
    )
    assert score(data, [[hit, second_hit]], ["a", "unseen"]).ap50_by_class == {"a": pytest.approx(1)}
    assert score(data, [[hit, on_difficult, second_hit]], ["a"]).ap50 == pytest.approx(1)
    assert score(data, [[hit, miss, second_hit]], ["a"]).ap50 == pytest.approx((51 + 50 * 2 / 3) / 101)
    assert score(data, [[]], ["a"]).ap50 == 0
