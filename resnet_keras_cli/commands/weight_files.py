"""inspect, convert and export."""

import json

import resnet_keras as rk
from resnet_keras.detection.loading import holds_detector
from resnet_keras.utils.tables import Table, abridged
from resnet_keras.weights.checks import opening_call
from resnet_keras.weights.opening import open_weights, resolve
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
        facts = {key: value for key, value in facts.items() if value}
        call = opening_call(found)
    if as_json:
        print(json.dumps({"file": file, **facts, "python": call}))
    else:
        print(Table(list(facts.items()), title=file), f"\nimport resnet_keras as rk\nmodel = {call}", sep="\n")


def convert(weights: str, target: str, depth: int | None = None, variant: str | None = None) -> None:
    if not target.endswith((".h5", ".hdf5", ".keras")):
        raise ValueError(f"the target must end in .h5 or .keras, not {target}: for other formats, see export")
    rebuilt = rebuild(weights, depth, variant, for_other_runtimes=False)
    with writing(target, [rebuilt.source]) as scratch:
        if target.endswith(".keras"):
            rebuilt.model.save(scratch)
        else:
            rk.save_weights(rebuilt.model, scratch)
    part = "the backbone and its top" if len(rebuilt.model.outputs[0].shape) == 2 else "the backbone"
    say(f"Wrote {target}" + (f", with {part} only. Left out: {abridged(rebuilt.left_out)}" if rebuilt.left_out else ""))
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
) -> None:
    if source and weights:
        raise ValueError(f"the weights are given twice, as {source} and as --weights {weights}")
    weights = source or weights or "imagenet"
    if holds_detector(weights):
        if depth or variant:
            raise ValueError(f"{weights} records its own depth and variant: leave out --depth and --variant")
        _export_detector(weights, target)
        return
    rebuilt = rebuild(weights, depth, variant, for_other_runtimes=True)
    backbone_alone = "To export its backbone alone, convert it first"
    if rebuilt.is_detector:
        raise ValueError(f"{weights} holds a detector that train did not write. {backbone_alone}")
    if rebuilt.left_out:
        raise ValueError(f"{weights} has parts that cannot be rebuilt: {abridged(rebuilt.left_out)}. {backbone_alone}")
    with writing(target, [rebuilt.source]) as scratch:
        rk.export(rebuilt.model, scratch)
    say(f"Wrote {target}, and checked that it gives the model's numbers")
    _describe(rebuilt)


def _export_detector(source: str, target: str) -> None:
    detector = rk.detection.load(source)
    with writing(target, [source]) as scratch:
        rk.export(detector, scratch)
    say(f"Wrote {target}, and checked that it gives the boxes of detect")
    say(
        f"It takes one image of any size, as pixels in 0..255, and scales it to a short side of {detector.size}. "
        f"It gives boxes in the image's own pixels, scores, and labels that index {abridged(detector.classes)}."
    )


def _describe(rebuilt: Rebuilt) -> None:
    if rebuilt.added:
        say(f"Added {', and '.join(rebuilt.added)}")
    say(rebuilt.interface())
