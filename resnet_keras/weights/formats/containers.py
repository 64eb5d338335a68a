"""Telling a file's container from its first bytes, and handing it to the reader for that."""

import zipfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import safetensors

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats import classic_h5, hdf5, keras3, saved_model, state_dicts, torch_files
from resnet_keras.weights.formats.contents import Contents, check_archive

# keras-hub keeps a classifier in two files: its own layers, and its backbone.
HUB_TASK, HUB_BACKBONE = "task.weights.h5", "model.weights.h5"
_NOT_WEIGHTS = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the weights: run `git lfs pull`",
    (b"<!doctype", b"<html", b"<?xml", b"<head"): "a web page, not weights: download the raw file instead",
    (b"\x1f\x8b", b"\xfd7zxz", b"bzh", b"7z\xbc", b"rar!"): "compressed: unpack it first",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05", b"(dp"): "a plain pickle, such as the .pkl of detectron2's "
    "model zoo, which is not unpickled: load it in its own library, and save the state dict with torch.save",
}


def read(path: Path, stack: ExitStack, part: str | None = None) -> Contents:
    """Index a weight file, or one `part` of it. Its tensors can be read until `stack` closes."""
    if path.parts[-2:] == saved_model.INDEX.parts:
        return saved_model.read(path.parent.parent)
    if path.name == HUB_TASK:
        return _read_hub_task(path, stack)
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise WeightsError("it is empty")
    if head[8:9] == b"{":
        return state_dicts.read_safetensors(stack.enter_context(safetensors.safe_open(path, "np")), part)
    if h5py.is_hdf5(path):
        h5 = _open_h5(path, stack)
        return classic_h5.read(h5) if classic_h5.holds(h5) else keras3.read(h5)
    if head.startswith(b"PK"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        if "model.weights.h5" in archive.namelist():
            return keras3.read_archive(archive)
        if not any(name.endswith("data.pkl") for name in archive.namelist()):
            raise WeightsError("it is a zip archive, but neither a .keras nor a PyTorch file: unpack it first")
        check_archive(archive)
        return torch_files.read(path, part)
    if head.startswith(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"):
        return torch_files.read(path, part)
    for starts, cause in _NOT_WEIGHTS.items():
        if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(starts):
            raise WeightsError(f"it is {cause}")
    raise WeightsError("it is not an HDF5, .keras, safetensors or PyTorch file")


def _open_h5(path: Path, stack: ExitStack) -> h5py.File:
    return stack.enter_context(hdf5.open_file(stack.enter_context(path.open("rb"))))


def _read_hub_task(path: Path, stack: ExitStack) -> Contents:
    if not (backbone := path.with_name(HUB_BACKBONE)).is_file():
        raise WeightsError(f"it holds only the top of a keras-hub model, and needs its {HUB_BACKBONE} beside it")
    contents, task = (keras3.read(_open_h5(each, stack)) for each in (backbone, path))
    for name, tensors in task.layers.items():
        contents.add(name, tensors)
    contents.container = "keras-hub task (.weights.h5)"
    return contents
