"""From what a user passes as `weights` to an open `WeightFile`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from resnet_keras.network.facts import Facts
from resnet_keras.network.layer_names import naming_of
from resnet_keras.utils.errors import WeightsError, WeightsNotFoundError
from resnet_keras.utils.files import PathLike, as_path
from resnet_keras.utils.run_files import RESULTS_OF_RUNS, refuse_unfinished_run
from resnet_keras.weights import download
from resnet_keras.weights.formats import containers, parts, saved_model, sidecar
from resnet_keras.weights.formats.contents import reading
from resnet_keras.weights.identify import WeightFile
from resnet_keras.weights.presets import PRESETS, best_preset

_ON_THE_HUB = "hf://"
_NAMES_IN_A_FOLDER = ("model.safetensors", containers.HUB_TASK, containers.HUB_BACKBONE, "pytorch_model.bin")


def resolve(source: PathLike, variant: str | None = None, depth: int | None = None) -> PathLike:
    """The preset that "imagenet" stands for at this variant and depth. Any other source is returned as it is."""
    return best_preset(variant or "torchvision", depth or 50) if source == "imagenet" else source


@contextmanager
def open_weights(source: PathLike, part: str | None = None, with_rest: bool = False) -> Iterator[WeightFile]:
    """Open a preset or a path. A WeightsError that is raised inside the block gets the source in front of it.

    `part` chooses among several networks. With `with_rest`, a head that they share counts as the chosen one's.
    """
    with ExitStack() as open_files:
        try:
            yield _open(source, part, with_rest, open_files)
        except WeightsError as error:
            if str(error).startswith(f"{source}: "):
                raise
            raise type(error)(f"{source}: {error}") from error.__cause__


def _open(source: PathLike, part: str | None, with_rest: bool, open_files: ExitStack) -> WeightFile:
    preset = PRESETS.get(source) if isinstance(source, str) else None
    path = download.fetch(str(source)) if preset else _find(source)
    with reading():
        contents = containers.read(path, open_files, part)
        parts.choose_resnet(contents, part, with_rest)
        if part != contents.part:
            raise WeightsError("it holds only one network, so it has no part to choose. A prefix chooses in the model")
        naming = naming_of(contents.layers)
        if preset:
            top = Facts(pooling="avg", activation="softmax")
            contents.record(top.updated(Facts(variant=preset.variant, pixels=preset.pixels, output_stride=32)))
        else:
            contents.record(sidecar.facts_beside(path, naming))
        return WeightFile(str(source), path, contents, naming)


def _find(source: PathLike) -> Path:
    if str(source).startswith(_ON_THE_HUB):
        repository = str(source).removeprefix(_ON_THE_HUB)
        return download.fetch_repository(repository, _NAMES_IN_A_FOLDER, sidecar.NAMES)
    path = as_path(source)
    if path.name == "saved_model.pb":
        path = path.parent
    for candidate in (path, *(path / name for name in (*RESULTS_OF_RUNS, *_NAMES_IN_A_FOLDER, saved_model.INDEX))):
        if candidate.is_file():
            return candidate
    refuse_unfinished_run(path)
    if path.is_dir():
        raise WeightsError(
            f"it is a folder, but no run and no SavedModel, and has none of {', '.join(_NAMES_IN_A_FOLDER)}"
        )
    raise WeightsNotFoundError(f"there is no such file or preset (presets: imagenet, {', '.join(PRESETS)})")
