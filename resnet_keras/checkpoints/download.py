"""Finding a preset's file: by hand in our folder, in a cache, or from its publisher."""

import hashlib
import os
import shutil
import urllib.request
from pathlib import Path

from tqdm import tqdm

from resnet_keras.errors import WeightsError
from resnet_keras.files import atomic
from resnet_keras.presets import PRESETS, Preset


def keras_home() -> Path:
    return Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser()


def cache_folder() -> Path:
    """Apart from Keras's `models`, where other files go by the same names."""
    return keras_home() / "resnet_keras"


def fetch(name: str) -> Path:
    preset = PRESETS[name]
    url = preset.url or f"https://huggingface.co/timm/{name}/resolve/{preset.revision}/model.safetensors"
    ours = cache_folder() / (name + Path(url).suffix)
    if ours.is_file():
        return _verified(ours, preset.digest)
    from_keras = keras_home() / "models" / Path(url).name
    if preset.url and from_keras.is_file() and _has_digest(from_keras, preset.digest):
        return from_keras
    try:
        return _download(url, ours, preset) if preset.url else _from_hub(name, preset)
    except WeightsError:
        raise
    except Exception as error:  # the HTTP clients share no base class
        cause = str(error).partition("\n")[0]
        raise WeightsError(f"the download failed ({cause}). Fetch {url} yourself and save it as {ours}") from error


def _has_digest(path: Path, digest: str | None) -> bool:
    with path.open("rb") as file:
        return not digest or hashlib.file_digest(file, "md5" if len(digest) == 32 else "sha256").hexdigest() == digest


def _verified(path: Path, digest: str | None) -> Path:
    if not _has_digest(path, digest):
        raise WeightsError(f"{path.resolve()} does not have the published hash {digest}: delete it and try again")
    return path


def _download(url: str, path: Path, preset: Preset) -> Path:
    with atomic(path) as scratch, urllib.request.urlopen(url, timeout=60) as response:
        with (
            tqdm.wrapattr(response, "read", total=response.length, desc=path.name) as source,
            scratch.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        if not _has_digest(scratch, preset.digest):
            raise OSError(f"the file does not have the published hash {preset.digest}")
    return path


def _from_hub(name: str, preset: Preset) -> Path:
    import huggingface_hub as hub  # slow to import

    repository, file = f"timm/{name}", "model.safetensors"
    cached = hub.try_to_load_from_cache(repository, file, revision=preset.revision)
    path = Path(cached if isinstance(cached, str) else hub.hf_hub_download(repository, file, revision=preset.revision))
    blob = path.resolve().name  # the hub's cache names a large file by its SHA-256
    return _verified(path, preset.digest or (blob if len(blob) == 64 else None))
