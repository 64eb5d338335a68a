"""Every public name explains each of its arguments, and the examples in those explanations run."""

import doctest
import inspect
import re

import keras
import numpy as np
import pytest

import resnet_keras as rk


def public_callables():
    names = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (rk, rk.frcnn, rk.detection)
        for name in module.__all__
    }
    names |= {f"plots.{name}": getattr(rk.plots, name) for name in rk.plots.__all__}
    names |= {f"applications.{name}": getattr(rk.applications, name) for name in ("ResNet50", "decode_predictions")}
    names["Stage"] = rk.graph.stages.Stage
    for name, thing in names.items():
        if callable(thing):
            yield name, thing
        if inspect.isclass(thing):
            for attribute, method in vars(thing).items():
                # Keras documents the methods that it calls, such as `build` and `call`.
                is_for_keras = issubclass(thing, keras.Layer) and hasattr(keras.Model, attribute)
                is_public = attribute == "__call__" or not attribute.startswith("_")
                if inspect.isfunction(method) and is_public and not is_for_keras:
                    yield f"{name}.{attribute}", method


PUBLIC = dict(public_callables())
WITH_EXAMPLES = {thing.__name__: thing for thing in PUBLIC.values() if ">>>" in (thing.__doc__ or "")}


def test_each_argument_is_documented():
    missing = []
    for name, thing in PUBLIC.items():
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        signed = thing.__init__ if inspect.isclass(thing) and issubclass(thing, keras.Layer) else thing
        arguments = set() if is_error else inspect.signature(signed).parameters.keys() - {"self"}
        documented = set(re.findall(r"^ +\**(\w+): ", thing.__doc__ or "", re.MULTILINE))
        missing += [f"{name}({argument})" for argument in sorted(arguments - documented)]
        missing += [] if thing.__doc__ else [name]
    assert missing == []


def test_the_depths_answer_for_themselves():
    assert rk.ResNet101.__doc__.startswith("Build ResNet-101 ")
    assert list(inspect.signature(rk.ResNet101).parameters)[:2] == ["weights", "variant"]
    assert {"resnet", "conv_block", "identity_block", "load_weights", "classify"} <= WITH_EXAMPLES.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples_run(name, pretrained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"keras": keras, "np": np, "rk": rk}
    example = doctest.DocTestParser().get_doctest(WITH_EXAMPLES[name].__doc__, names, name, None, None)
    assert doctest.DocTestRunner().run(example).failed == 0
