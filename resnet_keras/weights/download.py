"""Finding the file of a preset or of a repository on the hub: in our folder, in a cache, or from its publisher."""

import os
import re
import shutil
import urllib.request
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from resnet_keras.utils.errors import WeightsError
from resnet_keras.utils.files import as_path, atomic, file_digest
from resnet_keras.weights.formats.containers import HUB_BACKBONE, HUB_TASK
from resnet_keras.weights.presets import PRESETS, Preset

_SHA256 = re.compile(r"[0-9a-f]{64}")
_FILE_ON_THE_HUB = "model.safetensors"
_DAY = 24 * 60 * 60


def keras_home() -> Path:
    return as_path(os.environ.get("KERAS_HOME", "~/.keras"))


def cache_folder() -> Path:
    """Apart from Keras's `models`, where other files go by the same names."""
    return keras_home() / "resnet_keras"


def fetch(name: str) -> Path:
    preset = PRESETS[name]
    repository = preset.repository or f"timm/{name}"
    url = preset.url or f"https://huggingface.co/{repository}/resolve/{preset.revision}/{_FILE_ON_THE_HUB}"
    ours = cache_folder() / (name + Path(url).suffix)
    if ours.is_file():
        return _verified(ours, preset.digest or _announced_digest(name, url))
    from_keras = keras_home() / "models" / Path(url).name
    if preset.url and from_keras.is_file() and _has_digest(from_keras, preset.digest):
        return from_keras
    try:
        return _download(url, ours, preset) if preset.url else _from_hub(name, preset, repository, url)
    except WeightsError:
        raise
    except Exception as error:  # the HTTP clients share no base class
        cause = str(error).partition("\n")[0]
        raise WeightsError(f"the download failed ({cause}). Fetch {url} yourself and save it as {ours}") from error


def fetch_repository(repository: str, weight_files: Sequence[str], configs: Sequence[str]) -> Path:
    """The first of these weight files that a repository on the Hugging Face hub has, with its configs beside it."""
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository):
        raise WeightsError("a repository on the hub is named as hf://owner/name")
    try:
        path = next(filter(None, (_if_on_hub(repository, name) for name in weight_files)), None)
        if path:  # Its folder is named for its commit, so the others come from the same one.
            for name in (*configs, *([HUB_BACKBONE] if path.name == HUB_TASK else [])):
                _if_on_hub(repository, name, revision=path.parent.name)
    except Exception as error:  # the HTTP clients share no base class
        cause = str(error).partition("\n")[0]
        raise WeightsError(f"the download failed ({cause}). Fetch its files yourself, and pass their folder") from error
    if path is None:
        raise WeightsError(f"there is no such repository, or it has none of {', '.join(weight_files)}")
    return path


def _hub() -> Any:
    """The hub's client, which is slow to import."""
    import huggingface_hub.constants
    import huggingface_hub.errors

    # Some mirrors have their users set a timeout of decades, which overflows when the client opens a connection.
    settings = huggingface_hub.constants
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, _DAY)
    return huggingface_hub


def _if_on_hub(repository: str, name: str, revision: str = "main") -> Path | None:
    """None only if the hub has said that there is no such file. A config must not be lost to a bad connection."""
    hub = _hub()
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except hub.errors.LocalEntryNotFoundError as error:
        response = getattr(error.__cause__, "response", None)  # A mirror gives a 404 without the hub's error code.
        is_absent = response is not None and response.status_code == 404
        if not is_absent and hub.try_to_load_from_cache(repository, name, revision=revision) is None:
            raise
    except hub.errors.EntryNotFoundError:
        pass
    return None


def _has_digest(path: Path, digest: str | None) -> bool:
    return file_digest(path, "md5" if len(digest or "") == 32 else "sha256") == digest


def _verified(path: Path, digest: str) -> Path:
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


def _from_hub(name: str, preset: Preset, repository: str, url: str) -> Path:
    hub = _hub()
    where: dict[str, Any] = {"repo_id": repository, "filename": _FILE_ON_THE_HUB, "revision": preset.revision}
    cached = hub.try_to_load_from_cache(**where)
    path = Path(cached if isinstance(cached, str) else hub.hf_hub_download(**where))
    # A snapshot links to a blob that is named by its SHA-256. That blob may in turn link to a file that is named by
    # another kind of hash, so only the first link is followed.
    blob = path.readlink().name if path.is_symlink() else ""
    return _verified(path, preset.digest or (blob if _SHA256.fullmatch(blob) else _announced_digest(name, url)))


def _announced_digest(name: str, url: str) -> str:
    """The SHA-256 that the hub gives for a preset that is not pinned. It is asked for once, and then kept."""
    record = cache_folder() / f"{name}.sha256"
    if record.is_file() and (kept := _SHA256.search(record.read_text().lower())):
        return kept[0]
    try:
        digest = str(_hub().get_hf_file_metadata(url, timeout=60).etag)
    except Exception as error:  # the HTTP clients share no base class
        page = url.replace("/resolve/", "/blob/")
        raise WeightsError(
            f"its hash cannot be checked without a connection: save the SHA-256 that {page} shows as {record}"
        ) from error
    with atomic(record) as scratch:
        scratch.write_text(digest)
    return digest
