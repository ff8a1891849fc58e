"""Runs one stage of a pipeline in its own thread, in order, with a queue of QUEUE_SIZE items."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
QUEUE_SIZE = 3


def submit_task[Item](task: Callable[[], Item]) -> Future[Item]:
    executor = ThreadPoolExecutor(1)
    future = executor.submit(task)
    executor.shutdown(wait=False)
    return future


def prefetch_items[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Yields `items`, and computes the next QUEUE_SIZE of them in a background thread."""
    source = ((item,) for item in items)
    with ThreadPoolExecutor(1) as executor:
        futures = deque(executor.submit(next, source, None) for _ in range(QUEUE_SIZE))
        while wrapped_item := futures.popleft().result():
            futures.append(executor.submit(next, source, None))
            yield wrapped_item[0]


@contextmanager
def start_background_writer() -> Iterator[Callable[[Callable[[], None]], None]]:
    """Yields a function that queues a task. Leaving the block waits for all tasks and raises their errors."""
    pending: deque[Future] = deque()
    with ThreadPoolExecutor(1) as executor:

        def submit_write(task: Callable[[], None]) -> None:
            pending.append(executor.submit(task))
            if len(pending) > QUEUE_SIZE:
                pending.popleft().result()

        try:
            yield submit_write
        finally:
            for future in pending:
                future.result()
