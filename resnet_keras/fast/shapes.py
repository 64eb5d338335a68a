"""Choosing the few shapes that XLA compiles, out of all those that a `Predictor` is given."""

import threading
from collections import Counter
from collections.abc import Hashable

BATCH_SIZES = (1, 4, 16, 64)


class CompiledShapes:
    """Compiling takes seconds, so a batch is padded to one of `BATCH_SIZES`, and a rare shape is not compiled."""

    REPEATS, MOST = 3, 8

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: Counter[tuple[int, Hashable]] = Counter()
        self._compiled: set[tuple[int, Hashable]] = set()

    def rows_for(self, count: int, sample: Hashable) -> int | None:
        """The batch size of the compiled program for `count` samples of one kind, or None if there is to be none."""
        wanted = (batch_size_for(count), sample)
        with self._lock:
            if wanted in self._compiled:
                return wanted[0]
            if len(self._seen) > 1000:
                self._seen.clear()
            self._seen[wanted] += 1

            own_sizes = [rows for rows, other in self._compiled if other == sample]
            large_enough = [rows for rows in own_sizes if rows >= count]
            # Most callers keep to the first image size, so that one need not prove itself.
            is_likely = not self._compiled or (own_sizes and not large_enough)
            if (is_likely or self._seen[wanted] >= self.REPEATS) and len(self._compiled) < self.MOST:
                self._compiled.add(wanted)
                return wanted[0]
            return min(large_enough, default=None)


def batch_size_for(count: int) -> int:
    """The smallest of `BATCH_SIZES` that holds `count` samples."""
    return next(size for size in BATCH_SIZES if size >= count)
