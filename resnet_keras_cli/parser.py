"""The command's arguments. Each becomes a keyword of the function of the same name in `commands`."""

import argparse
import json
from collections.abc import Sequence
from typing import Any, NoReturn


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _stages(text: str) -> bool | list[int]:
    try:
        return text.lower() == "all" if text.lower() in ("all", "none") else list(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected stages such as 4,5, or all, or none, not {text!r}") from None


def _positive(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {text!r}")
    return int(text)


def _pixels(text: str) -> Any:
    try:
        return json.loads(text) if text.startswith("{") else text.lower()
    except ValueError:
        raise argparse.ArgumentTypeError(f'expected a name, or {{"mean": ..., "std": ...}}, not {text!r}') from None


def _activation(text: str) -> str | None:
    return None if text.lower() == "none" else text.lower()


def _with_values_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take the value in `--pixels -1..1` for an option."""
    return "\0".join(argv).replace("--pixels\0-1..1", "--pixels=-1..1").split("\0") if argv else []


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """An option that is not given is left out, so that the library's default holds."""
    parser = _Parser(prog="resnet-keras", description="ResNet for Keras 3. Results go to stdout, progress to stderr.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)

    def network(sub: argparse.ArgumentParser, weights: bool = True) -> None:
        if weights:
            sub.add_argument("--weights", help="imagenet (the default), a preset, a file, a run, or hf://owner/name")
        sub.add_argument("--depth", type=int, help="18, 34, 50, 101 or 152 (default: what the weights hold, else 50)")
        sub.add_argument("--variant", help="the graph, where the weights do not tell")

    def part(sub: argparse.ArgumentParser) -> None:
        sub.add_argument("--part", metavar="KEY", help="which network of several in a file, such as encoder_q")

    def unrecorded(sub: argparse.ArgumentParser, stride: bool = True, top: bool = True) -> None:
        part(sub)
        group = sub.add_argument_group("what a weight file does not record")
        choices = 'caffe, torch, 0..1, -1..1, 0..255, or {"mean": [...], "std": [...]}'
        group.add_argument("--pixels", type=_pixels, help=f"what its stem was trained on: {choices}")
        if stride:
            group.add_argument("--output-stride", type=int, choices=(32, 16, 8), help="less than 32 if it is dilated")
        if top:
            group.add_argument("--pooling", choices=("avg", "max"), help="that of its top")
            group.add_argument("--classifier-activation", type=_activation, help="softmax, sigmoid, or none")

    def value_range(sub: argparse.ArgumentParser) -> None:
        meaning = "the values of black and white in images that are not 8-bit, such as 0 4095"
        sub.add_argument("--value-range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help=meaning)

    def old_settings(sub: argparse.ArgumentParser) -> None:
        group = sub.add_argument_group("for a checkpoint of keras-frcnn or of bubbliiiing's project")
        group.add_argument("--config", metavar="FILE", help="its config.pickle or list of classes (default: beside it)")
        group.add_argument(
            "--sampling", choices=("tf1", "tf2"), help="which TensorFlow trained it, if it does not tell"
        )
        sizes = "bubbliiiing's anchors_size (default: 128 256 512)"
        group.add_argument("--anchor-sizes", type=float, nargs=3, metavar="PIXELS", help=sizes)

    def results(sub: argparse.ArgumentParser, *precisions: str) -> None:
        value_range(sub)
        sub.add_argument("--json", dest="as_json", action="store_true", help="print JSON Lines")
        sub.add_argument(
            "--precision", choices=("float32", "bfloat16", "float16", *precisions), help="default: float32"
        )

    def training(sub: argparse.ArgumentParser, stages: str, weights: str, length: str) -> None:
        sub.add_argument("--out", required=True, metavar="DIR", help="the run's folder; the same command resumes it")
        sub.add_argument("--weights", help=f"{weights}, a preset, or a weight file")
        network(sub, weights=False)
        sub.add_argument("--validation", type=float, metavar="SHARE", help="the share that is held out (default: 0.1)")
        sub.add_argument(
            "--trainable", type=_stages, metavar="STAGES", help=f"all, none, or a list (default: {stages})"
        )
        sub.add_argument(
            "--epochs", type=_positive, help=f"more than a finished run has make it go on (default: {length})"
        )
        sub.add_argument("--batch-size", type=_positive, help="over all devices")
        sub.add_argument("--learning-rate", type=float, help="Adam's peak rate")
        sub.add_argument(
            "--size", type=_positive, help="the short side that images are resized to (default: by the data)"
        )
        precisions = ("float32", "bfloat16", "float16")
        sub.add_argument("--precision", choices=precisions, help="default: bfloat16 where the hardware has it")
        sub.add_argument("--seed", type=int)
        sub.add_argument(
            "--mirror", action="store_true", help="mirror images at random; not for left and right classes"
        )
        value_range(sub)

    sub = command("classify", "label images")
    sub.add_argument("images", nargs="*", help="files or folders (default: a bundled photo)")
    network(sub)
    unrecorded(sub)
    sub.add_argument("--top", type=_positive, help="labels per image (default: 5)")
    results(sub, "int8")

    sub = command("embed", "turn images into feature vectors")
    sub.add_argument("images", nargs="+", help="files or folders")
    network(sub)
    unrecorded(sub, top=False)
    sub.add_argument("--out", metavar="FILE.npz", help="write the arrays `images` and `embeddings` instead of printing")
    results(sub, "int8")

    sub = command("inspect", "say what a weight file is, and how to open it")
    sub.add_argument("file")
    part(sub)
    sub.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    sub = command("convert", "turn any ResNet weight file into our h5, or a .keras model")
    sub.add_argument("weights", help="imagenet, a preset, or a weight file")
    sub.add_argument("target", help="ends in .h5 or .keras")
    network(sub, weights=False)
    unrecorded(sub)
    sub.add_argument("--backbone", action="store_true", help="of a detector, write the backbone alone")
    old_settings(sub)

    sub = command("export", "write a model for another runtime, preprocessing included")
    sub.add_argument("source", nargs="?", help="the same as --weights; also a detector, or the folder of its run")
    sub.add_argument("target", help="a .tflite or .onnx file, or a folder for a SavedModel")
    network(sub)
    unrecorded(sub)
    old_settings(sub)

    sub = command("finetune", "train a classifier on labelled images")
    sub.add_argument("folder", help="holds a folder of images for each class; or a CSV file of paths and labels")
    training(sub, "5", "imagenet (the default)", "by the size of the data")
    unrecorded(sub, stride=False, top=False)
    sub.add_argument("--no-augment", dest="augment", action="store_false")
    sub.add_argument("--norm", choices=("fixed", "batch"), help="default: fixed")

    data = "a data set's folder or annotation file: Pascal VOC, COCO, YOLO, LabelMe, CVAT, Label Studio, VIA or CSV"
    sub = command("train", "train a detector on your boxes")
    sub.add_argument("data", help=data)
    sub.add_argument("--split", metavar="NAME", help="default: train")
    sub.add_argument("--val-split", metavar="NAME", help="scored after each epoch (default: val, if training on train)")
    sub.add_argument("--val-data", metavar="DATA", help="validation annotations in another file")
    training(
        sub,
        "3,4,5",
        "auto (the default: trained on COCO), imagenet",
        "about ten minutes on a CPU, and 12,000 images on a GPU",
    )

    in_a_batch = "how many images run together (default: 16 on a GPU, 2 on a CPU)"
    detector = "a detector.keras, its folder, or an old checkpoint"
    sub = command("detect", "find objects in images")
    sub.add_argument("model", help=detector)
    sub.add_argument("images", nargs="+", help="files or folders")
    sub.add_argument("--min-score", type=float, metavar="S", help="default: 0.5, or 0.8 for keras-frcnn")
    sub.add_argument("--draw", metavar="DIR", help="write each image there, with its boxes")
    sub.add_argument("--batch-size", type=_positive, help=in_a_batch)
    results(sub)
    old_settings(sub)

    sub = command("evaluate", "score a classifier or a detector, class by class")
    sub.add_argument("model", help="a run's folder, a model's file, a preset, or an old checkpoint")
    sub.add_argument("data", help="what it would be trained on: class folders, a CSV file, or annotations")
    sub.add_argument("--split", metavar="NAME", help="default: test, else val")
    sub.add_argument("--draw", metavar="DIR", help="write pictures of its confusions and worst mistakes there")
    sub.add_argument("--classes", nargs="+", metavar="NAME", help="a classifier's, in order, if it has no names")
    sub.add_argument("--batch-size", type=_positive, help=f"for a detector, {in_a_batch}")
    results(sub, "int8")
    network(sub, weights=False)
    unrecorded(sub)
    old_settings(sub)

    sub = command("migrate", "print the patch that moves a keras-frcnn checkout to Keras 3; it changes nothing itself")
    sub.add_argument("checkout", help="the folder with train_frcnn.py")

    return parser.parse_args(_with_values_attached(argv))
