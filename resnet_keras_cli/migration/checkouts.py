"""Which of a checkout's files are migrated."""

import re
from pathlib import Path
from typing import NamedTuple

from resnet_keras_cli.migration.patches import patch
from resnet_keras_cli.migration.rewriting import left_over, rewritten

PACKAGE = "keras_frcnn"
MOST_BYTES = 2**18  # of one script
_REPLACED = ("resnet.py", "RoiPoolingConv.py", "FixedBatchNormalization.py")


class Migration(NamedTuple):
    patch: bytes
    changed: list[str]  # the paths of the files, from the checkout
    notes: list[str]  # what was seen and not mended


def migration_of(checkout: Path) -> Migration:
    """The patch for the scripts at the top of a checkout, and for its package."""
    if not (checkout / PACKAGE).is_dir():
        raise FileNotFoundError(f"{checkout} is not a keras-frcnn checkout: it has no folder {PACKAGE}")
    scripts, notes = {}, []
    for path in sorted([*checkout.glob("*.py"), *checkout.glob("*.ipynb"), *(checkout / PACKAGE).glob("*.py")]):
        name = path.relative_to(checkout).as_posix()
        if path.name.startswith("."):
            continue
        if path.suffix != ".py" or path.is_symlink() or path.stat().st_size > MOST_BYTES:
            notes.append(f"{name}: not read, since it is a notebook, a link, or over {MOST_BYTES:,} bytes")
        else:
            # Whatever the encoding is, the same bytes are written back.
            scripts[name] = path.read_bytes().decode(errors="surrogateescape")
    if re.search(r"^[^#\n]*Dense\(4096", scripts.get(f"{PACKAGE}/resnet.py", ""), re.MULTILINE):
        raise ValueError(f"{checkout} has the dense head of kentaroy47's fork, for which there is no stand-in")

    plain = {name: text.replace("\r\n", "\n") for name, text in scripts.items()}
    patches, everything = {}, "\n".join(plain.values())
    for name, text in plain.items():
        if name.removeprefix(f"{PACKAGE}/") in _REPLACED:
            continue
        if re.search(r"^def nn_base\(", text, re.MULTILINE):
            notes.append(f"{name}: this backbone stays as it is, and does not run on Keras 3")
            continue
        new = rewritten(Path(name).name, text, everything)
        notes += [f"{name}:{line}: {reason}" for line, reason in left_over(new)]
        if new != text:
            patches[name] = patch(name, scripts[name], new)
    return Migration("".join(patches.values()).encode(errors="surrogateescape"), list(patches), notes)
