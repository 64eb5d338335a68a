"""Reading weight files: a module per container, then `recognise`. Nothing here touches a model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from resnet_keras.checkpoints import containers, download, sidecar
from resnet_keras.checkpoints.contents import reading
from resnet_keras.checkpoints.recognise import Checkpoint
from resnet_keras.errors import WeightsError, WeightsNotFoundError
from resnet_keras.files import PathLike, as_path
from resnet_keras.naming import naming_of
from resnet_keras.presets import PRESETS, best_preset

_IN_A_FOLDER = ("model.safetensors", "model.weights.h5", "pytorch_model.bin")


def resolve(source: PathLike, variant: str | None = None, depth: int | None = None) -> PathLike:
    """Put the preset that it stands for in the place of "imagenet"."""
    return best_preset(variant or "torchvision", depth or 50) if source == "imagenet" else source


@contextmanager
def open_checkpoint(source: PathLike) -> Iterator[Checkpoint]:
    """Open a preset or a path. A WeightsError raised inside the block is prefixed with the source."""
    with ExitStack() as stack:
        try:
            preset = PRESETS.get(source) if isinstance(source, str) else None
            path = download.fetch(str(source)) if preset else _find(as_path(source))
            with reading():
                contents = containers.read(path, stack)
                naming = naming_of(contents.layers)
                if preset:
                    contents.notes |= {"variant": preset.variant, "pixels": asdict(preset.pixels)}
                else:
                    contents.notes |= sidecar.notes_beside(path, naming)
                checkpoint = Checkpoint(str(source), path, contents, naming)
            yield checkpoint
        except WeightsError as error:
            if str(error).startswith(f"{source}: "):
                raise
            raise type(error)(f"{source}: {error}") from error.__cause__


def _find(path: Path) -> Path:
    for candidate in (path, *(path / name for name in _IN_A_FOLDER)):
        if candidate.is_file():
            return candidate
    if path.is_dir():
        raise WeightsError(f"it is a folder with none of {', '.join(_IN_A_FOLDER)}")
    raise WeightsNotFoundError(f"there is no such file or preset (presets: imagenet, {', '.join(PRESETS)})")
