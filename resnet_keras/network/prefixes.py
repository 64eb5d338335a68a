"""Several ResNets in one flat model. Each has a prefix, as in `rgb_res2a_branch2a`, and one of them may have none."""

import re
from collections.abc import Iterable, Sequence

# The names that a ResNet gives to its own layers, with or without weights.
NAME_IN_A_RESNET = re.compile(r"image$|card$|preprocessing$|(conv|pool)\d(_|$)|(res|bn)(\d[a-z]|_conv1)|post_|C\d_pool")
NAME_OF_ADD = re.compile(r"res\d[a-z]\d*|conv\d_block\d+_(add|out)")
_TELLTALE_NAME = re.compile(r"(?:(.+)_)?(?:bn_conv1|res\d[a-z]\d*_branch2a|conv\d_block\d+_1_conv)")


def checked_prefix(prefix: str) -> str:
    """The prefix without an underscore at its end, or a ValueError."""
    if not re.fullmatch(r"([A-Za-z]\w*)?", prefix, re.ASCII) or NAME_IN_A_RESNET.match(f"{prefix}_"):
        raise ValueError(f"prefix must be a word that no layer of a ResNet starts with, such as 'rgb', not {prefix!r}")
    return prefix.rstrip("_")


def with_prefix(name: str, prefix: str) -> str:
    return f"{prefix}_{name}" if prefix else name


def without_prefix(name: str, prefix: str) -> str:
    return name.removeprefix(f"{prefix}_") if prefix else name


def prefixes_in(names: Iterable[str]) -> list[str]:
    """The prefix of each ResNet among layers of these names. It is empty for one that has none."""
    return sorted({match[1] or "" for name in names if (match := _TELLTALE_NAME.fullmatch(name))})


def owner_of(name: str, prefixes: Sequence[str]) -> str | None:
    """The prefix of the ResNet that a layer belongs to. None for a layer of the user's, such as a shared head."""
    fitting = [prefix for prefix in prefixes if prefix and name.startswith(f"{prefix}_")]
    if fitting:
        return max(fitting, key=len)
    return "" if "" in prefixes and NAME_IN_A_RESNET.match(name) else None
