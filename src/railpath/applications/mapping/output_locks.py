"""Prevents two runs from writing the same output."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from railpath.errors import UsageError
from railpath.io.files import acquire_lock


@contextmanager
def lock_outputs(files: Iterable[Path]) -> Iterator[None]:
    """Holds a lock file beside each of `files`, which are themselves replaced atomically and so cannot be locked."""
    with ExitStack() as stack:
        for file in files:
            stack.enter_context(_lock_output(file))
        yield


@contextmanager
def _lock_output(file: Path) -> Iterator[None]:
    target = file.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # A digest keeps the name within the file system's limit.
    lock_file = target.with_name(f".railpath-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}.lock")
    error = UsageError(f"{file}: another run is writing to it; choose another name")
    with lock_file.open("ab") as stream:
        try:
            acquire_lock(stream)
        except UsageError:
            raise error from None
        # The previous holder removed the file between this run's open and lock.
        if not os.fstat(stream.fileno()).st_nlink:
            raise error
        try:
            yield
        finally:
            # Windows cannot remove an open file.
            with suppress(OSError):
                lock_file.unlink()
