"""What a path means, and writing a file so that it is either whole or absent."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]
SCRATCH_PREFIX = ".resnet-keras-partial-"


def as_path(path: PathLike) -> Path:
    """The one reading of a path that a user gives: `~` is the home folder, even where no shell has expanded it."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises for a file called ~draft.jpg


def is_same(first: PathLike, second: PathLike) -> bool:
    """Whether two paths lead to one existing file or folder, through any links and in any letter case."""
    first, second = as_path(first).resolve(), as_path(second).resolve()
    return first.exists() and second.exists() and first.samefile(second)


def is_hidden(path: Path) -> bool:
    """Whether this is a dot file, or a folder that macOS or a Synology drive keeps for itself."""
    return path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir")


def files_below(folder: Path) -> Iterator[Path]:
    """The files in a folder and in all those below it, linked ones included, that are not hidden.

    A link that leads back up to a folder on the way here is not followed.
    """
    root = folder.resolve()
    pending = [(folder, {root, *root.parents})]
    while pending:
        current, above = pending.pop()
        for path in current.iterdir():
            if is_hidden(path):
                continue
            if path.is_dir():
                if (real := path.resolve()) not in above:
                    pending.append((path, above | {real, *real.parents}))
            elif path.suffix or path.exists():
                yield path
            else:
                raise FileNotFoundError(f"{path} is a link to {path.readlink()}, which does not exist")


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    """The hash of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name, which becomes `path` if the block ends well."""
    target = as_path(path)
    target = target.parent.resolve() / target.name
    if target.is_dir() and any(target.iterdir()):
        raise FileExistsError(f"{path} is a folder that already holds files: choose another name")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=SCRATCH_PREFIX) as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if scratch.is_file():
            # Without this, a power cut can leave an empty file under the final name.
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(target)
