"""The names that people give to the splits of a data set."""

import re

_SPELLINGS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
# A data set may have one of these as well as `val` and `test`, so they are splits of their own.
_HELD_OUT = ("dev", "eval", "evaluation", "holdout")


def split_kind(name: str) -> str | None:
    """Which of "train", "val" and "test" a name is, if any. It may be spelt as `Training` or `test_set`."""
    word = re.sub(r"[\W_]*(set|data|images)?$", "", name.lower())
    return next((kind for kind, pattern in _SPELLINGS.items() if re.fullmatch(pattern, word)), None)


def split_kind_within(name: str) -> str | None:
    """The same for a folder's name, which may hold other words too, as `seg_train` or `PetsTest2024` does."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    kinds = ("test" if word.lower() in _HELD_OUT else split_kind(word) for word in words)
    return next(filter(None, kinds), None)


def is_usual_split(name: str) -> bool:
    """Whether a name is one that splits commonly have, and so is no slip of the keyboard."""
    return bool(split_kind(name)) or name.lower() in (*_HELD_OUT, "trainval")
