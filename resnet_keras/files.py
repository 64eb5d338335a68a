"""Writing a file so that it is either whole or absent."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path with the same name, which becomes `path` if the block ends well."""
    target = Path(path).expanduser()
    if target.is_dir() and any(target.iterdir()):
        raise FileExistsError(f"{target} is a folder that already holds files: choose another name")
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        scratch.replace(target)
