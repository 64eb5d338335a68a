"""Telling a file's container from its first bytes, and handing it to the reader for that."""

import zipfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import safetensors

from resnet_keras.utils.errors import WeightsError
from resnet_keras.weights.formats import classic_h5, hdf5, keras3, state_dicts
from resnet_keras.weights.formats.contents import Contents, check_archive

_NOT_WEIGHTS = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the weights: run `git lfs pull`",
    (b"<!doctype", b"<html", b"<?xml", b"<head"): "a web page, not weights: download the raw file instead",
    (b"\x1f\x8b", b"\xfd7zxz", b"bzh", b"7z\xbc", b"rar!"): "compressed: unpack it first",
}


def read(path: Path, stack: ExitStack) -> Contents:
    """Index a weight file. Its tensors can be read until `stack` closes."""
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise WeightsError("it is empty")
    if head[8:9] == b"{":
        return state_dicts.read_safetensors(stack.enter_context(safetensors.safe_open(path, "np")))
    if h5py.is_hdf5(path):
        h5 = stack.enter_context(hdf5.open_file(stack.enter_context(path.open("rb"))))
        return classic_h5.read(h5) if classic_h5.holds(h5) else keras3.read(h5)
    if head.startswith(b"PK"):
        archive = stack.enter_context(zipfile.ZipFile(path))
        if "model.weights.h5" in archive.namelist():
            return keras3.read_archive(archive)
        if not any(name.endswith("data.pkl") for name in archive.namelist()):
            raise WeightsError("it is a zip archive, but neither a .keras nor a PyTorch file: unpack it first")
        check_archive(archive)
        return state_dicts.read_torch(path)
    if head.startswith(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"):
        return state_dicts.read_torch(path)
    for starts, cause in _NOT_WEIGHTS.items():
        if head.lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith(starts):
            raise WeightsError(f"it is {cause}")
    raise WeightsError("it is not an HDF5, .keras, safetensors or PyTorch file")
