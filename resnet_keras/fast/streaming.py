"""Running a network over a stream of images, so that decoding, copying and computing overlap."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from resnet_keras.utils.errors import ImageError
from resnet_keras.utils.read_ahead import ahead_of_time, read_ahead

type Run[Ready, Result] = Callable[[list[Ready]], Sequence[Result]]


def stream[Source, Ready, Result](
    sources: Sequence[Source],
    read: Callable[[Source], Ready],
    make_run: Callable[[], Run[Ready, Result]],
    batch_size: int,
    *,
    batches_at_once: int = 1,
    kind: Callable[[Ready], Hashable] | None = None,
) -> Iterator[Result | ImageError]:
    """Each source's result, in order and as soon as it is ready. An image that fails gives its error in its place.

    Args:
        sources: the images.
        read: decodes one. It runs on other threads.
        make_run: gives the function from a batch to its results. It is called for the first image that can be read,
            so that bad input fails without a wait for the compiler.
        batch_size: the most images in a batch.
        batches_at_once: with two or more, one batch is copied to the device while another is computed.
        kind: images share a batch only if this is equal for them. They are regrouped within eight batches.
    """
    window = batch_size if kind is None else 8 * batch_size
    numbered = enumerate(read_ahead(read, sources, 2 * batch_size))
    finished: dict[int, Any] = {}

    def batches() -> Iterator[tuple[Run[Ready, Result], dict[int, Ready]]]:
        run = None
        for images in itertools.batched(numbered, window):
            groups = defaultdict(list)
            for index, image in images:
                if isinstance(image, ImageError):
                    finished[index] = image
                else:
                    groups[kind(image) if kind else None].append((index, image))
            for group in groups.values():
                run = run or make_run()
                yield from ((run, dict(batch)) for batch in itertools.batched(group, batch_size))

    def compute(job: tuple[Run[Ready, Result], dict[int, Ready]]) -> Iterable[tuple[int, Result]]:
        run, batch = job
        return zip(batch, run(list(batch.values())), strict=True)

    computed = ahead_of_time(compute, batches(), batches_at_once, threads=batches_at_once)
    for index in range(len(sources)):
        while index not in finished:
            finished.update(next(computed, ()))
        yield finished.pop(index)
