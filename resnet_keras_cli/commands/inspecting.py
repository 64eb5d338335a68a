"""inspect."""

import json

import resnet_keras as rk
from resnet_keras.network.facts import Status
from resnet_keras.utils.tables import Table, abridged
from resnet_keras.weights.findings import findings_of, opening_arguments, opening_call
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.opening import open_weights, resolve
from resnet_keras_cli.commands.detector_files import detector_facts


def inspect(file: str, as_json: bool = False, part: str | None = None) -> None:
    with open_weights(resolve(file), part) as found:
        findings = findings_of(found, next(iter(found.variants), None))
        of_detector, whole_call, is_complete = detector_facts(found)
        facts = {key: value for key, value in (_facts(found) | of_detector).items() if value}
        arguments, call = opening_arguments(found), opening_call(found)
    if not as_json:
        shown = {key: _in_words(value) for key, value in facts.items() if key not in findings}
        print(Table([*shown.items(), *((name, str(finding)) for name, finding in findings.items())], title=file))
    rk.resnet(**arguments)  # The line that is printed is one that works, or else its error is the answer.

    if as_json:
        by_status = {status: [name for name in findings if findings[name].status == status] for status in Status}
        print(json.dumps({"file": file, **facts, **by_status, "python": whole_call if is_complete else call}))
        return
    print("\nimport resnet_keras as rk")
    if missing := [
        name for name, finding in findings.items() if finding.status == Status.MISSING and name in arguments
    ]:
        print(f"# The file does not record {' or '.join(missing)}. Replace the usual choice if yours was another.")
    print(f"model = {call}")
    if whole_call:
        print(f"{'' if is_complete else '# '}detector = {whole_call}")


def _in_words(fact: object) -> object:
    if not isinstance(fact, list):
        return fact
    return "; ".join(fact) if len(fact) <= 30 else f"{'; '.join(fact[:3])}; and {len(fact) - 3} more"


def _facts(file: WeightFile) -> dict[str, object]:
    if file.top:
        top = f"{file.top.name}, of size {file.top.classes}"
    else:
        top = f"one that we cannot rebuild: {file.top_obstacle}" if file.has_classifier else "none"
    size = file.input_size or (file.facts.pixels.sides if file.facts.pixels else file.front.first_size())
    return {
        "container": file.contents.container,
        "written by": file.writer,
        "depth": file.depth or "not a standard one",
        "variant": " or ".join(file.variants) or "none of ours",
        "pixels": str(file.pixels or "unknown"),
        "front": file.front.obstacle or abridged([layer.kind for layer in file.front.layers]),
        "image size": "{}x{}".format(*size) if size else "not recorded",
        "top": top,
        "classes": file.top and file.top.labels,
        "top's layers": file.top and abridged([layer.kind for layer in file.top.ending.layers]),
        "other layers": abridged([] if file.top else file.others),
        "RoI sampling": file.sampling,
        "foreign layer": file.foreign_layer,
    }
