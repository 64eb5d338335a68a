"""Working ahead on other threads, such as decoding while the network runs."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.hardware import cores


def ahead_of_time[A, B](
    function: Callable[[A], B], items: Iterable[A], ahead: int, threads: int
) -> Generator[B, None, None]:
    """`map` on other threads, at most `ahead` results early."""
    pending: deque[Future[B]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead[A, B](read: Callable[[A], B], sources: Iterable[A], ahead: int) -> Iterator[B | ImageError]:
    """`ahead_of_time` for reading images, on all cores but one. An ImageError takes its result's place."""

    def attempt(source: A) -> B | ImageError:
        try:
            return read(source)
        except ImageError as error:
            return error.with_traceback(None)

    return ahead_of_time(attempt, sources, ahead, max(cores() - 1, 1))
