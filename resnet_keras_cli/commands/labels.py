"""classify, embed and finetune."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

import resnet_keras as rk
from resnet_keras.inference import each_embedding, each_prediction
from resnet_keras.utils.tables import Table, printable
from resnet_keras_cli.commands.output import for_each, say
from resnet_keras_cli.commands.targets import check_target, writing


def classify(
    images: Sequence[str] = (),
    top: int = 5,
    as_json: bool = False,
    precision: str = "float32",
    value_range: Sequence[float] | None = None,
    **network: Any,
) -> int:
    def show(image: str, predictions: list[rk.Prediction]) -> None:
        if as_json:
            print(json.dumps({"image": image, "predictions": [found._asdict() for found in predictions]}))
        else:
            print(Table([(f"{found.score:8.1%}", found.label) for found in predictions], title=image))

    sources = rk.list_images(images or rk.SAMPLE_PHOTO)
    model = rk.resnet(**network, include_top=True if "pooling" in network else None)
    return for_each(sources, each_prediction(model, sources, top, precision, value_range), show)


def embed(
    images: Sequence[str],
    out: str | None = None,
    as_json: bool = False,
    precision: str = "float32",
    value_range: Sequence[float] | None = None,
    **network: Any,
) -> int:
    if out and not out.endswith(".npz"):
        raise ValueError(f"--out must end in .npz, not {out}")
    if out:
        check_target(out)
    sources, names, rows = rk.list_images(images), [], []

    def show(image: str, row: np.ndarray) -> None:
        if out:
            names.append(image)
            rows.append(row)
        elif as_json:
            print(json.dumps({"image": image, "embedding": row.tolist()}))
        else:
            print(printable(image), *(f"{value:.6g}" for value in row), sep="\t")

    model = rk.resnet(**network, include_top=False)
    status = for_each(sources, each_embedding(model, sources, precision, value_range), show)
    if out and rows:
        with writing(out) as scratch:
            np.savez(scratch, images=names, embeddings=rows)
        say(f"Wrote {len(rows)} embeddings to {out}")
    return status


def finetune(**options: Any) -> None:
    rk.finetune(**options)
