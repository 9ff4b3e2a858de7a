"""Mapping a function over a stream in worker threads."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_MAX_WORKER_COUNT = 16


def map_concurrently[T, R](
    function: Callable[[T], R],
    items: Iterable[T],
    worker_count: int | None = None,
    initialize_worker: Callable[[], None] | None = None,
) -> Iterator[R]:
    """Yield the result of `function` for each of `items` in order, reading only a few ahead.

    By default there is one worker thread for each core.
    """
    worker_count = worker_count or min(os.process_cpu_count() or 1, _MAX_WORKER_COUNT)
    pool = ThreadPoolExecutor(worker_count, "map", initialize_worker)
    try:
        yield from pool.map(function, items, buffersize=2 * worker_count)
    finally:
        pool.shutdown(cancel_futures=True)
