"""A unified diff that keeps a file's own line ends."""

import difflib
import re
from collections import Counter


def patch(path: str, old: str, new: str) -> str:
    """The diff from a file as it is to its new text, whose lines all end in a plain newline."""
    old_lines = _lines(old)
    # A tab after the name lets it hold spaces.
    diff = difflib.unified_diff(old_lines, _with_ends_of(old_lines, _lines(new)), f"a/{path}\t", f"b/{path}\t")
    return "".join(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in diff)


def _lines(text: str) -> list[str]:
    """`splitlines` would also split at a form feed, which git does not."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _with_ends_of(old: list[str], new: list[str]) -> list[str]:
    """Lines that stay keep their own end. The others get the file's commonest."""
    ends = Counter(line.endswith("\r\n") for line in old)
    result = [line.replace("\n", "\r\n") for line in new] if ends[True] > ends[False] else list(new)
    matcher = difflib.SequenceMatcher(None, [line.replace("\r\n", "\n") for line in old], new, autojunk=False)
    for in_old, in_new, count in matcher.get_matching_blocks():
        result[in_new : in_new + count] = old[in_old : in_old + count]
    return result
