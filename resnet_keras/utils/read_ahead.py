"""Decoding ahead while the network runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.hardware import cores

A = TypeVar("A")
B = TypeVar("B")


def read_ahead(read: Callable[[A], B], sources: Iterable[A], ahead: int) -> Iterator[B | ImageError]:
    """`map` on other threads, at most `ahead` results early. An ImageError takes its result's place."""

    def attempt(source: A) -> B | ImageError:
        try:
            return read(source)
        except ImageError as error:
            return error.with_traceback(None)

    pending: deque[Future[B | ImageError]] = deque()
    with ThreadPoolExecutor(max(cores() - 1, 1)) as pool:
        for source in sources:
            pending.append(pool.submit(attempt, source))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
