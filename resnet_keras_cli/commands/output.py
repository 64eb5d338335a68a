"""What the commands print."""

import sys
from collections.abc import Callable, Iterable

from tqdm import tqdm

from resnet_keras.utils import hardware
from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.images import Source
from resnet_keras.utils.tables import printable


def say(message: object) -> None:
    tqdm.write(str(message), file=sys.stderr)


def for_each[T](sources: list[Source], results: Iterable[T | ImageError], show: Callable[[str, T], None]) -> int:
    """Show each result as it comes, and name each image that failed. Returns the exit status."""
    status = 0
    quiet = len(sources) < 100 or sys.stdout.isatty() or not sys.stderr.isatty()
    for index, result in enumerate(tqdm(results, total=len(sources), unit="image", disable=quiet)):
        if isinstance(result, ImageError):
            say(printable(f"resnet-keras: cannot read {sources[index]}: {result}"))
            status = 1
        else:
            show(str(sources[index]), result)
    if not status or len(sources) > 1:
        say(f"Ran on {hardware.describe()}")
    return status
