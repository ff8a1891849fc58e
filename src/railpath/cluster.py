"""Runs tasks in order on a Ray cluster. Workers must see the same files at the same paths."""

import os
import pickle
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import cv2

from railpath.errors import RailpathError, require_extra

LOCAL = "local"
"""The address that starts a local cluster."""
RESULTS_PER_MESSAGE = 200
QUEUED_TASKS_PER_CORE = 3
MAX_RETRIES = 5
GPU_FRACTION = 0.25


@dataclass(frozen=True)
class FailedTask[Task]:
    """Replaces the remaining results of a task that raised an exception or exhausted its retries."""

    task: Task
    cause: str


def run_in_order[State, Task, Result](
    create_state: Callable[[], State],
    process_task: Callable[[State, Task], Iterable[Result]],
    tasks: Iterable[Task],
    address: str,
    device: str = "cpu",
) -> Generator[Result | FailedTask[Task]]:
    """Yields the results of `process_task(create_state(), task)` in task order. A crashed worker's task is retried.

    Until the generator ends or is closed, `sys.stdout` is redirected to standard error, since Ray logs to it.

    Args:
        create_state: Creates what is too expensive to create per task, such as a detector. Each worker calls it once.
        process_task: Yields the results of one task, on one core. Both functions, the tasks and the results must be
            picklable.
        tasks: Consumed lazily, as workers become free.
        address: `LOCAL`, or the address of a running cluster.
        device: With "cuda", each worker reserves `GPU_FRACTION` of a GPU.
    """
    require_extra("ray", "--ray", "ray")
    with redirect_stdout(sys.stderr), _connect_cluster(address):
        import ray

        gpu_fraction = GPU_FRACTION if device == "cuda" else 0
        remote = ray.remote(num_cpus=1, num_gpus=gpu_fraction, max_retries=MAX_RETRIES)(_run_task)
        shared_arguments = (ray.put(pickle.dumps(create_state)), ray.put(process_task), Path.cwd())
        pending_tasks = iter(tasks)
        running: deque = deque()
        while True:
            core_count = max(int(ray.cluster_resources().get("CPU", 1)), 1)
            free_slots = max(QUEUED_TASKS_PER_CORE * core_count - len(running), 0)
            running.extend((task, remote.remote(*shared_arguments, task)) for task in islice(pending_tasks, free_slots))
            if not running:
                return
            task, messages = running.popleft()
            try:
                for message in messages:
                    yield from ray.get(message)
            except ray.exceptions.RayError as error:
                cause = str(getattr(error, "cause", None) or error).strip()
                yield FailedTask(task, cause.partition("\n")[0])


@lru_cache(maxsize=1)
def _load_state(pickled_factory: bytes) -> Any:
    # OpenCV would start a thread for each of the machine's cores in every worker.
    cv2.setNumThreads(1)
    return pickle.loads(pickled_factory)()


def _run_task(pickled_factory: bytes, process_task: Callable, directory: Path, task: object) -> Iterator[list]:
    with chdir(directory):
        results = iter(process_task(_load_state(pickled_factory), task))
        while message := list(islice(results, RESULTS_PER_MESSAGE)):
            yield message


@contextmanager
def _connect_cluster(address: str) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    options: dict[str, Any] = {"logging_level": "CRITICAL", "log_to_driver": False}
    if address == LOCAL:
        # Ray then binds to loopback, and does not probe for an external address. It reads this at import.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
        options |= {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        # Ray queries Google's metadata server for any device that looks like a TPU.
        options["resources"] = {"TPU": 0}
    import ray

    try:
        with _disable_api_server():
            ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise RailpathError(f"{address}: no Ray cluster could be reached ({error})") from None
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _disable_api_server() -> Iterator[None]:
    """Keeps Ray from starting its API server, which has no option to disable it.

    Without a dashboard it serves only usage statistics, and it queries cloud metadata addresses even if they are off.
    """
    from ray._private.node import Node

    start_api_server = Node.start_api_server
    Node.start_api_server = lambda *_, **__: None  # type: ignore[method-assign]
    try:
        yield
    finally:
        Node.start_api_server = start_api_server  # type: ignore[method-assign]
