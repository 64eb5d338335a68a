"""Which facts a file records, which we assume by its writer's habits, and which its owner has to state."""

from collections.abc import Collection
from typing import Any, NamedTuple

from resnet_keras.network.facts import Status
from resnet_keras.network.plain_layers import pooling_of
from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.pixels import NAMED_PIXELS
from resnet_keras.utils.tables import abridged
from resnet_keras.weights.feeding import pixels_in
from resnet_keras.weights.identify import WeightFile


class Finding(NamedTuple):
    """What a file tells about one argument of `resnet`.

    Attributes:
        status: how well it tells.
        value: what is recorded or assumed, for people.
        choices: what the argument may be, the usual one first.
        meaning: what the argument stands for.
    """

    status: Status
    value: str
    choices: tuple[Any, ...]
    meaning: str

    def __str__(self) -> str:
        if self.status == Status.MISSING:
            return f"not recorded: {' or '.join(map(str, self.choices))}"
        return f"{self.value} ({self.status})"


def findings_of(file: WeightFile, variant: str | None = None) -> dict[str, Finding]:
    """A finding for each argument that the file's numbers depend on. A known `variant` may settle the pixels."""
    pixels, pixels_status = pixels_in(file, variant)
    steps = abridged(list(file.front.colour_steps))
    replaced = f", after {steps}, which is left out and must have changed only the colours" if steps else ""
    findings = {
        "variant": Finding(file.variant_status, " or ".join(file.variants), tuple(file.variants), "its graph"),
        "pixels": Finding(pixels_status, str(pixels), NAMED_PIXELS, f"what its stem was fed in training{replaced}"),
        "output_stride": Finding(file.stride_status, str(file.output_stride), (32, 16, 8), "less than 32 if dilated"),
    }
    if top := file.top:
        if pooling := pooling_of(top.ending.layers):
            findings["pooling"] = Finding(top.pooling, pooling, ("avg", "max"), "its top's, with include_top=True")
        recorded = top.ending.activation
        findings["classifier_activation"] = Finding(
            Status.RECORDED if recorded else Status.ASSUMED,
            recorded or usual_activation(top.classes),
            ("softmax", "sigmoid", None),
            "the last step of its top",
        )
    return findings


def usual_activation(classes: int) -> str:
    return "sigmoid" if classes == 1 else "softmax"


def ask_for_missing(file: WeightFile, variant: str | None, open_arguments: Collection[str]) -> None:
    """Raise a WeightsError if the file does not tell one of these. Its one message lists all that is not recorded."""
    findings = {name: found for name, found in findings_of(file, variant).items() if name in open_arguments}
    missing = [_question(name, found) for name, found in findings.items() if found.status == Status.MISSING]
    if not missing:
        return
    # The names of a Keras file's layers tell its variant, so there is no other choice to offer.
    doubtful = {name: found for name, found in findings.items() if found.status == Status.ASSUMED and found.choices[1:]}
    doubtful.pop("output_stride", None)  # It is missing wherever there is a sign of dilation.
    assumed = [f"{_question(name, found)} Assumed: {found.value}." for name, found in doubtful.items()]
    lines = ["it does not record all that its numbers depend on. State:", *missing]
    lines += ["Also check:", *assumed] if assumed else []
    lines.append(
        "Where there is no such argument, `resnet-keras convert` with these flags writes a file that has them."
    )
    raise WeightsError("\n".join(lines))


def _question(name: str, finding: Finding) -> str:
    choices = " or ".join(f"{name}={choice!r}" for choice in finding.choices)
    others = " or pixels={'mean': ..., 'std': ...}" if name == "pixels" else ""
    return f"  {choices}{others} (--{name.replace('_', '-')}): {finding.meaning}."


def opening_arguments(file: WeightFile) -> dict[str, Any]:
    """The arguments with which `resnet` opens the file. Where a fact is missing, they have the usual choice."""
    findings = findings_of(file, next(iter(file.variants), None))
    arguments = {name: found.choices[0] for name, found in findings.items() if found.status == Status.MISSING}
    if file.part:
        arguments["part"] = file.part
    if (last := max(file.backbone).stage) < 5:
        arguments["outputs"] = f"C{last}"
    elif file.has_classifier and (not file.top or "pooling" in arguments):
        arguments["include_top"] = bool(file.top)
    if file.front.obstacle:
        del arguments["pixels"]
        arguments["include_preprocessing"] = False
    return {"weights": file.source, **arguments}


def opening_call(file: WeightFile) -> str:
    """The line of Python that builds the file's network."""
    return f"rk.resnet({', '.join(f'{name}={value!r}' for name, value in opening_arguments(file).items())})"
