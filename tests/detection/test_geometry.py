"""Boxes, anchors, matching and losses, against cases worked out by hand."""

import math
from functools import partial

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.detection import aligning, anchor_loss, anchors, boxes, proposals, targets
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


def test_giou():
    others = floats([[0, 0, 10, 10], [5, 5, 15, 15], [20, 0, 30, 10]])
    assert_close(boxes.paired_giou(others[:1], others), np.array([1, 25 / 175 - 50 / 225, -1 / 3]))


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
    rois = floats([[[0, 0, 10, 8], [0, 0, 10, 4], [50, 50, 70, 62], [100, 0, 110, 10], [0] * 4]])
    assert targets.match(rois, truth, 0.65).labels.numpy().tolist() == [[2, 0, 0, -1, -1]]
    labels, nearest = targets.match(rois, truth, 0.5)
    assert labels.numpy().tolist() == [[2, 0, 1, -1, -1]]
    assert_close(nearest[labels > 0], true_boxes[0, :2])
    drawn = targets.draw_rois(rois, truth)
    assert sorted(drawn[~boxes.is_padding(drawn)].numpy().tolist()) == sorted(rois[0, :3].numpy().tolist())


def anchors_around(shapes, true_boxes, side):
    sides = {level: (side >> level,) * 2 for level in anchors.LEVELS}
    extents = tf.constant([[side, side]] * len(true_boxes))
    grids = [anchors.grid(own, level, *sides[level], extents) for level, own in anchors.by_level(shapes).items()]
    return tf.concat(grids, axis=1), anchors.around(true_boxes, shapes, sides)


@given(st.integers(0, 999))
def test_the_anchors_around_a_box_include_its_best_of_all(seed):
    true_boxes = tf.stack([random_boxes(seed), random_boxes(seed + 1) - 5])
    grid, nearby = anchors_around([(20, 30), (30, 20), (70, 70), (200, 120)], true_boxes, 224)
    overlaps = boxes.paired_iou(nearby.of(grid), true_boxes[:, :, None])
    assert_close(tf.reduce_max(overlaps, axis=2), tf.reduce_max(boxes.iou(true_boxes, grid), axis=2))


def test_the_proposal_heads_losses():
    # The grid has 8x8 anchors of 8x8 pixels. The first object fits one exactly, and the second, which loses that one,
    # has no other. The third box is ignored, and the image ends after six rows.
    true_boxes = floats([[[0, 0, 8, 8], [0, 0, 8, 6], [32, 32, 40, 40], [0, 0, 0, 0]]])
    truth = {"boxes": true_boxes, "labels": tf.constant([[1, 1, -1, 0]]), "size": floats([[64, 48]])}
    grid, nearby = anchors_around([(8, 8)], true_boxes, 64)
    own, is_background = anchor_loss.assign(grid, nearby, truth)
    assert own.numpy().sum(axis=2).tolist() == [[1, 0, 0, 0]]
    assert np.flatnonzero(~is_background[0]).tolist() == [0, 36, *range(48, 64)]

    # Each anchor says 0.5, and moves right by half of its side, which leaves an IoU of a third.
    on_scores, on_boxes = anchor_loss.anchor_losses(grid, floats([[[0, 0.5, 0, 0, 0]] * 64]), nearby, truth)
    assert float(on_scores) == pytest.approx(math.log(2) * ((1 / 2 - 1 / 3) ** 2 + 46 * (1 / 2) ** 2 / 4))
    assert float(on_boxes) == pytest.approx(2 * (1 - 1 / 3))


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
    logits = floats([[[0, math.log(3)], [0, 0], [99, 0]]])
    assert float(targets.class_loss(logits, labels)) == pytest.approx(math.log(8 / 3) / 2)
    # The object's box is off by half of its width: 5 in the head's units among two RoIs, and an IoU of a third.
    rois, wanted = floats([[[0, 0, 10, 10]] * 3]), targets.Targets(labels, floats([[[5, 0, 15, 10]] * 3]))
    assert float(targets.box_loss(tf.zeros((1, 3, 4)), rois, wanted)) == pytest.approx(0.25 * 5 / 2 + 2 / 3)


def test_suppression_stays_within_a_class():
    found = proposals.select(
        floats([[[0, 0, 10, 10], [0, 0, 10, 9]]]), floats([[[0.9, 0.1], [0.8, 0.7]]]), 100, merge=False
    )
    assert found.labels[0].numpy().tolist() == [0, 1] + [-1] * 98
    assert_close(found.scores[0], np.array([0.9, 0.7] + [0] * 98))


def test_a_box_is_merged_with_those_of_its_class_that_it_suppresses():
    candidates = floats([[[0, 0, 10, 10], [0, 0, 10, 9], [0, 0, 10, 8], [0, 0, 10, 4]]])
    found = proposals.select(candidates, floats([[[0.8, 0], [0.5, 0], [0, 0.7], [0.3, 0]]]), 3, merge=True)
    # A box weighs its score, times how far its IoU is above a half.
    merged = (0.8 * 0.5 * 10 + 0.5 * 0.4 * 9) / (0.8 * 0.5 + 0.5 * 0.4)
    assert_close(found.boxes[0], np.array([[0, 0, 10, merged], [0, 0, 10, 8], [0, 0, 10, 4]]))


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
