"""Distributes a batch over a Ray cluster."""

from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial
from itertools import batched, groupby

from railpath.applications.batch.outputs import BatchItem
from railpath.applications.batch.worker import BatchWorker, Result
from railpath.cluster import FailedTask, run_in_order
from railpath.errors import InputError, UsageError
from railpath.inference.detector import Detector

STILLS_PER_TASK = 32


def run_on_ray(worker: BatchWorker, items: list[BatchItem], address: str) -> Generator[Result]:
    """Yields the same results as `worker.process_items`, in the same order."""
    if any(source.kind == "live" for source, _ in items):
        raise UsageError("--ray takes files, not live streams")
    create_detector = partial(Detector, **worker.detector_arguments, threads=1)
    device = worker.detector_arguments.get("device", "cpu")
    tasks = _split_tasks(items)
    with closing(run_in_order(create_detector, worker.process_items, tasks, address, device)) as results:
        for result in results:
            if isinstance(result, FailedTask):
                yield from (InputError(f"{source}: its worker failed ({result.cause})") for source, _ in result.task)
            else:
                yield result


def _split_tasks(items: list[BatchItem]) -> Iterator[list[BatchItem]]:
    """A video is one task, since its frames are tracked in order."""
    for kind, group in groupby(items, key=lambda item: item[0].kind):
        yield from map(list, batched(group, STILLS_PER_TASK if kind == "still" else 1, strict=False))
