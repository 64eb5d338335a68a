"""The learning rate, and the clock."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from resnet_keras.training.schedule import Schedule, in_words
from resnet_keras.training.steps import Task, TensorFlowStep
from resnet_keras.training.strategy import Devices
from tests.helpers import assert_close


@given(st.integers(2, 20_000), st.floats(0, 1))
def test_the_rate_is_that_of_keras(steps, share):
    step, warmup, ours = int(share * (steps - 1)), min(max(steps // 10, 1), 500), Schedule(0.5, steps)
    theirs = keras.optimizers.schedules.CosineDecay(0.005, steps - warmup, warmup_target=0.5, warmup_steps=warmup)
    assert ours.rate(ours.progress(step, seconds=99)) == pytest.approx(float(theirs(step)), abs=1e-6)


@pytest.mark.parametrize(("pace", "steps"), [(0.125, 400), (0.5, 200), (4, 50)])
def test_a_timed_schedule_ends_with_its_time_but_within_its_steps(pace, steps):
    schedule = Schedule(1, steps=400, seconds=100, least_steps=50)
    assert schedule.progress(steps - 1, (steps - 1) * pace) < 1 == schedule.progress(steps, steps * pace)
    assert schedule.expected_steps(pace) == steps
    assert schedule.rate(schedule.progress(steps - 1, (steps - 1) * pace)) < 0.01


def test_durations_in_words():
    words = ["a few seconds", "about a minute", "about 10 minutes", "about 3 hours"]
    assert list(map(in_words, (9, 70, 590, 10_000))) == words


def test_each_weight_moves_as_keras_would_move_it_at_its_share_of_the_rate():
    model = keras.Sequential([keras.Input((2,)), *(keras.layers.Dense(2, use_bias=False) for _ in range(3))])
    twin, shares = keras.models.clone_model(model), dict(zip(map(id, model.weights), (0.1, 0, 1), strict=True))
    twin.set_weights(model.get_weights())
    task = Task(model, lambda x, _: {"loss": tf.nn.l2_loss(model(x))}, False, share_of=lambda w: shares[id(w)])
    step, optimizers = (
        TensorFlowStep(task, Devices()),
        [keras.optimizers.Adam(0.05 * share) for share in shares.values()],
    )
    for x in np.random.default_rng(0).random((5, 3, 2), "float32"):
        step((x, np.zeros(3)), 0.05)
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(twin(x))
        for optimizer, gradient, weight in zip(
            optimizers, tape.gradient(loss, twin.weights), twin.weights, strict=True
        ):
            optimizer.apply([gradient], [weight])
    assert_close(model.get_weights(), twin.get_weights())
