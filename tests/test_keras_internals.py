"""Each private part of Keras that we use. If one of these fails, mend that function in utils/keras_internals.py."""

from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from resnet_keras.fast.programs import Input, Program
from resnet_keras.utils import keras_internals


@pytest.fixture
def model():
    x = keras.Input((2,), name="input")
    inner = keras.Sequential([keras.Input((2,), name="inner_input"), layers.Dense(2, name="dense")], name="inner")
    return keras.Model(x, layers.Dropout(0.5, name="dropout")(inner(x), training=True))


def names(operations):
    return [operation.name for operation in operations]


def test_all_layers_and_child_layers(model):
    assert names(keras_internals.child_layers(model)) == ["input", "inner", "dropout"]
    assert set(names(keras_internals.all_layers(model))) == {"input", "inner", "inner_input", "dense", "dropout"}


def test_graph_of_sequential(model):
    assert names(keras_internals.graph_of_sequential(model.get_layer("inner")).layers) == ["inner_input", "dense"]
    assert keras_internals.graph_of_sequential(keras.Sequential([layers.Dense(1)])) is None


def test_has_functional_call(model):
    class Doubling(keras.Model):
        def call(self, inputs):
            return 2 * super().call(inputs)

    assert keras_internals.has_functional_call(model)
    assert not keras_internals.has_functional_call(Doubling(model.input, model.output))


def test_calls_in_order(model):
    first, second = keras_internals.calls_in_order(model)
    assert names([first.operation, second.operation]) == ["inner", "dropout"]
    assert second.input_tensors[0] is first.outputs[0]
    assert (len(second.arguments.args), second.arguments.kwargs) == (1, {"training": True})


def test_repeat_call(model):
    _, call = keras_internals.calls_in_order(model)
    assert keras_internals.repeat_call(call, lambda x, training: (x, training), [7]) == [7, True]
    assert keras_internals.repeat_call(call, lambda x, training: (x, training), [7], training=False) == [7, False]


def test_producer_of(model):
    assert keras_internals.producer_of(model.outputs[0]).name == "dropout"


def test_operations_after(model):
    assert names(keras_internals.operations_after(model.get_layer("input"))) == ["inner", "dropout"]


def test_takes_training_argument():
    assert keras_internals.takes_training_argument(layers.Dropout(0.5))
    assert not keras_internals.takes_training_argument(layers.Flatten())


def test_set_value_replaces_the_random_start():
    with keras.StatelessScope():
        variable = keras.Variable(lambda *_, **__: pytest.fail("the initialiser ran"), shape=(2,), dtype="float32")
        keras_internals.set_value(variable, np.float32([1, 2]))
    assert variable.numpy().tolist() == [1, 2]
    keras_internals.set_value(variable, np.float32([3, 4]))
    assert variable.numpy().tolist() == [3, 4]


@pytest.mark.parametrize("xla", [False, True])
def test_is_tracing_plain_keras_step(xla):
    answers = []

    def record(x):
        answers.append(keras_internals.is_tracing_plain_keras_step())
        return x

    model = keras.Sequential([keras.Input((1,)), layers.Lambda(record, output_shape=(1,))])
    model.compile(jit_compile=xla)
    model.predict_on_batch(np.ones((1, 1)))
    tf.function(model)(np.ones((1, 1)))
    assert answers[-2:] == [not xla, False]


@pytest.mark.parametrize("xla", [False, True])
def test_is_for_xla(xla):
    def in_a_loop():
        return tf.map_fn(lambda _: tf.constant(int(keras_internals.is_for_xla())), tf.range(1))

    assert tf.function(in_a_loop, jit_compile=xla, autograph=False)().numpy().tolist() == [xla]
    assert not keras_internals.is_for_xla()


def test_place_in_optimizer():
    optimizer, variables = keras.optimizers.Adam(), [keras.Variable(0.0) for _ in range(3)]
    optimizer.build(variables)
    assert [keras_internals.place_in_optimizer(optimizer, variable.value) for variable in variables] == [0, 1, 2]


def test_adam_moments():
    optimizer, variables = keras.optimizers.Adam(beta_1=0.5, beta_2=0.75), [keras.Variable(0.0) for _ in range(2)]
    optimizer.apply([tf.constant(1.0), tf.constant(6.0)], variables)
    assert [moment.numpy() for moment in keras_internals.adam_moments(optimizer, 1)] == [3, 9]


def test_is_choosing_whether_to_compile(model, monkeypatch):
    answers = []

    class Asked:
        def __bool__(self):
            answers.append(keras_internals.is_choosing_whether_to_compile())
            return True

    model.get_layer("dropout").supports_jit = Asked()
    model.compile(jit_compile=True)
    assert answers == [False]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda *_: [tf.config.PhysicalDevice("/GPU:0", "GPU")])
    model.compile(jit_compile="auto")
    assert answers[1]


def test_two_threads_can_run_a_graph_with_a_large_sum():
    """Otherwise TensorFlow adds up in a temporary variable, which two runs at once would both try to create."""

    def large_sum(x):
        first, *rest = (keras.ops.tile(x[:1, 0] + number, [20_000_000]) for number in range(4))
        return [keras.ops.max(sum((keras.ops.reshape(one, (4000, 5000)) ** 2 for one in rest), first[0]))]

    program = Program(large_sum, [Input((None, 1), "float32")], xla=False)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda _: program(np.zeros((1, 1)))[0], range(7))) == [14] * 7
