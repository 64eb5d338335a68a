"""Letting an older Keras open the `.keras` files that a newer one wrote.

A newer Keras writes its new settings into every config, even where they are unused, and an older one refuses any
setting that it does not know. Keras has no hook for this, and looks its own classes up by name, so a subclass would
not be found. The classes that lack a setting therefore get a `from_config` that passes over its unused value.
"""

import inspect
from typing import Any

import keras

# Each new setting, with the value at which it changes nothing.
_NEW_SETTINGS: dict[Any, dict[str, Any]] = {
    keras.initializers.VarianceScaling: {"input_axes": None, "output_axes": None},  # Glorot's and He's, too
    keras.layers.BatchNormalization: {"renorm": False, "renorm_clipping": None, "renorm_momentum": 0.99},
    keras.layers.Dense: {"quantization_config": None},
}


def accept_newer_configs() -> None:
    """Under the newest Keras this changes nothing. Under an older one, it changes only what used to be an error."""
    for kind, settings in _NEW_SETTINGS.items():
        known = inspect.signature(kind.__init__).parameters
        if unknown := {name: unused for name, unused in settings.items() if name not in known}:
            _pass_over(kind, unknown)


def _pass_over(kind: Any, unknown: dict[str, Any]) -> None:
    original = kind.from_config.__func__

    def from_config(cls: type, config: dict[str, Any]) -> Any:
        kept = {name: value for name, value in config.items() if (name, value) not in list(unknown.items())}
        return original(cls, kept)

    kind.from_config = classmethod(from_config)
