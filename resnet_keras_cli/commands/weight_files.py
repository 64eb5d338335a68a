"""inspect, convert and export."""

import json
from typing import Any

import resnet_keras as rk
from resnet_keras.detection.loading import holds_detector
from resnet_keras.utils.files import PathLike
from resnet_keras.utils.tables import Table, abridged
from resnet_keras.weights.checks import opening_call
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras_cli.commands.detector_files import (
    convert_detector,
    detector_facts,
    export_detector,
    has_settings_at_hand,
)
from resnet_keras_cli.commands.output import say
from resnet_keras_cli.commands.rebuilding import Rebuilt, rebuild
from resnet_keras_cli.commands.targets import writing


def inspect(file: str, as_json: bool = False) -> None:
    with open_weights(resolve(file)) as found:
        for name in found.backbone.values():
            found.contents.arrays(name)  # finds NaN and missing data
        top = f"{found.top.name}, of size {found.top.classes}" if found.top else None
        facts = {
            "container": found.contents.container,
            "written by": found.writer,
            "depth": found.depth or "not a standard one",
            "variant": " or ".join(found.variants) or "none of ours",
            "pixels": str(found.pixels or "unknown"),
            "top": top or ("one that we cannot rebuild" if found.has_classifier else "none"),
            "other layers": abridged([] if found.top else found.others),
            "RoI sampling": found.sampling,
            "foreign layer": found.foreign_layer and found.foreign_layer.description,
        }
        of_detector, whole_call, is_complete = detector_facts(found)
        facts = {key: value for key, value in (facts | of_detector).items() if value}
        call = opening_call(found)
    if as_json:
        print(json.dumps({"file": file, **facts, "python": whole_call if is_complete else call}))
        return
    print(Table(list(facts.items()), title=file), f"\nimport resnet_keras as rk\nmodel = {call}", sep="\n")
    if whole_call:
        print(f"{'' if is_complete else '# '}detector = {whole_call}")


def convert(
    weights: str,
    target: str,
    depth: int | None = None,
    variant: str | None = None,
    backbone: bool = False,
    **settings: Any,
) -> None:
    if not target.endswith((".h5", ".hdf5", ".keras")):
        raise ValueError(f"the target must end in .h5 or .keras, not {target}: for other formats, see export")
    if backbone and settings:
        raise ValueError("--backbone leaves out the detector, so it takes none of its settings")
    if not backbone and (settings or has_settings_at_hand(str(resolve(weights, variant, depth)))):
        _refuse_network(weights, depth, variant)
        convert_detector(weights, target, settings)
        return
    rebuilt = rebuild(weights, depth, variant, for_other_runtimes=False)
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


def export(
    target: str,
    source: str | None = None,
    weights: str | None = None,
    depth: int | None = None,
    variant: str | None = None,
    **settings: Any,
) -> None:
    if source and weights:
        raise ValueError(f"the weights are given twice, as {source} and as --weights {weights}")
    weights = source or weights or "imagenet"
    if settings or holds_detector(weights) or _is_detector(resolve(weights, variant, depth)):
        _refuse_network(weights, depth, variant)
        export_detector(weights, target, settings)
        return
    rebuilt = rebuild(weights, depth, variant, for_other_runtimes=True)
    if rebuilt.left_out:
        raise ValueError(
            f"{weights} has parts that cannot be rebuilt: {abridged(rebuilt.left_out)}. "
            "To export its backbone alone, convert it first"
        )
    with writing(target, [rebuilt.source]) as scratch:
        rk.export(rebuilt.model, scratch)
    say(f"Wrote {target}, and checked that it gives the model's numbers")
    _describe(rebuilt)


def _is_detector(source: PathLike) -> bool:
    with open_weights(source) as file:
        return file.is_detector


def _refuse_network(detector: str, depth: int | None, variant: str | None) -> None:
    if depth or variant:
        raise ValueError(f"{detector} records its own depth and variant: leave out --depth and --variant")


def _describe(rebuilt: Rebuilt) -> None:
    if rebuilt.added:
        say(f"Added {', and '.join(rebuilt.added)}")
    say(rebuilt.interface())
