"""convert and export."""

from typing import Any

import resnet_keras as rk
from resnet_keras.utils.tables import abridged
from resnet_keras_cli.commands.detector_files import (
    convert_detector,
    export_detector,
    has_settings_at_hand,
    is_detector,
    opened,
    take_settings,
)
from resnet_keras_cli.commands.output import say
from resnet_keras_cli.commands.rebuilding import Rebuilt, rebuild
from resnet_keras_cli.commands.targets import writing


def convert(weights: str, target: str, backbone: bool = False, **stated: Any) -> None:
    settings = take_settings(stated)
    if not target.endswith((".h5", ".hdf5", ".keras")):
        raise ValueError(f"the target must end in .h5 or .keras, not {target}: for other formats, see export")
    if backbone and settings:
        raise ValueError("--backbone leaves out the detector, so it takes none of its settings")
    if not backbone and (settings or _is_whole_old_detector(weights, stated)):
        _refuse_network(weights, stated)
        convert_detector(weights, target, settings)
        return
    rebuilt = rebuild(weights, stated, for_other_runtimes=False)
    with writing(target, [rebuilt.source]) as scratch:
        if target.endswith(".keras"):
            rebuilt.model.save(scratch)
        else:
            rk.save_weights(rebuilt.model, scratch)
    part = "the backbone and its top" if len(rebuilt.model.outputs[0].shape) == 2 else "the backbone"
    say(f"Wrote {target}" + (f", with {part} only. Left out: {abridged(rebuilt.left_out)}" if rebuilt.left_out else ""))
    if rebuilt.is_old_detector and not backbone:
        say("To keep the whole detector, name its config.pickle or its list of classes with --config")
    if rebuilt.training_steps:
        say(f"Left out, since they act only in training: {abridged(rebuilt.training_steps)}")
    _describe(rebuilt)
    if rebuilt.arguments and not target.endswith(".keras"):
        arguments = ", ".join(f"{name}={value!r}" for name, value in rebuilt.arguments.items())
        say(f"An h5 holds no graph, so open it with rk.resnet(weights={target!r}, {arguments})")


def export(target: str, source: str | None = None, weights: str | None = None, **stated: Any) -> None:
    settings = take_settings(stated)
    if source and weights:
        raise ValueError(f"the weights are given twice, as {source} and as --weights {weights}")
    weights = source or weights or "imagenet"
    if settings or is_detector(weights, stated):
        _refuse_network(weights, stated)
        export_detector(weights, target, settings)
        return
    rebuilt = rebuild(weights, stated, for_other_runtimes=True)
    if rebuilt.left_out:
        raise ValueError(
            f"{weights} has parts that cannot be rebuilt: {abridged(rebuilt.left_out)}. "
            "To export its backbone alone, convert it first"
        )
    with writing(target, [rebuilt.source]) as scratch:
        rk.export(rebuilt.model, scratch)
    say(f"Wrote {target}, and checked that it gives the model's numbers")
    _describe(rebuilt)


def _is_whole_old_detector(weights: str, stated: dict[str, Any]) -> bool:
    with opened(weights, stated) as file:
        return has_settings_at_hand(file)


def _refuse_network(detector: str, stated: dict[str, Any]) -> None:
    if stated:
        flags = " and ".join(f"--{name.replace('_', '-')}" for name in stated)
        raise ValueError(f"{detector} records its own depth, variant and pixels: leave out {flags}")


def _describe(rebuilt: Rebuilt) -> None:
    if rebuilt.added:
        say(f"Added {', and '.join(rebuilt.added)}")
    say(rebuilt.interface())
