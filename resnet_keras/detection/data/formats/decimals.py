"""Numbers as spreadsheets write them, where `1.200` is either a little over one or twelve hundred."""

import re
from collections.abc import Iterable

from resnet_keras.detection.data.records import numbers
from resnet_keras.utils.errors import AnnotationError

_EITHER_WAY = re.compile(r"-?[1-9]\d?([.,])\d{3}")  # No image is 100,000 pixels wide.
_GROUPED_WITH_DECIMALS = re.compile(r"-?[1-9]\d?([.,])\d{3}(?!\1)[.,]\d+")


def decimal_mark(texts: Iterable[str], delimiter: str) -> str | None:
    """The mark that a file's other numbers show it to use, "." or ",". None if they do not show it, or disagree."""
    texts = [text for text in texts if text]
    shown = {marks[-1] for text in texts if (marks := re.findall("[.,]", text)) and not _EITHER_WAY.fullmatch(text)}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    # Where commas separate the fields, or every number has three decimals, a point is a decimal point.
    has_no_commas = not any("," in text for text in texts)
    return "." if has_no_commas and (delimiter == "," or all("." in text for text in texts)) else None


def localised_numbers(texts: list[str], mark: str | None, where: str) -> list[float]:
    """Parse the numbers of a file with this `decimal_mark`."""

    def plain(text: str) -> str:
        if grouped := _GROUPED_WITH_DECIMALS.fullmatch(text):
            text = text.replace(grouped[1], "")
        elif doubtful := _EITHER_WAY.fullmatch(text):
            whole = text.replace(doubtful[1], "")
            if mark is None:
                raise AnnotationError(
                    f"{where}: {text} may be {whole} or a number with three decimals: save the file without "
                    "thousands separators, or with another count of decimals"
                )
            text = text if doubtful[1] == mark else whole
        return text.replace(",", ".")

    return numbers([plain(text) for text in texts], where)
