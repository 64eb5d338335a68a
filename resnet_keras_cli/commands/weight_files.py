"""inspect, convert and export."""

import json
from pathlib import Path
from typing import Any

import resnet_keras as rk
from resnet_keras.checkpoints import open_checkpoint, resolve
from resnet_keras.files import atomic
from resnet_keras.loading.checks import opening_call
from resnet_keras.loading.report import abridged
from resnet_keras.tables import Table
from resnet_keras_cli.commands.output import say


def inspect(file: str, as_json: bool = False) -> None:
    with open_checkpoint(resolve(file)) as found:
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
            "foreign layer": found.foreign_layer,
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
    if Path(weights).exists() and Path(target).exists() and Path(weights).samefile(target):
        raise ValueError("the target is the source: choose another name")
    weights = str(resolve(weights, variant, depth))
    with open_checkpoint(weights) as found:
        last, left_out = max(found.backbone).stage, [] if found.top else found.others
        model = rk.resnet(
            depth,
            weights,
            variant,
            include_top=bool(found.top),
            outputs=f"C{last}" if last < 5 else None,
            include_preprocessing=found.pixels is not None,
        )
    if target.endswith(".keras"):
        with atomic(target) as scratch:
            model.save(scratch)
    else:
        rk.save_weights(model, target)
    say(f"Wrote {target}" + (f", with the backbone only. Left out: {abridged(left_out)}" if left_out else ""))


def export(target: str, source: str | None = None, **network: Any) -> None:
    network.setdefault("weights", source or "imagenet")
    rk.export(rk.resnet(**network), target)
    say(f"Wrote {target}, and checked that it gives the model's numbers")
