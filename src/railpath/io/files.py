"""Atomic writes, file locks and output names, so that no existing data is lost."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO

from railpath.errors import UsageError

OUTPUT_DIRECTORY = Path("railpath-out")
MAX_NAME_BYTES = 255


@contextmanager
def write_atomically(file: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `file` when the block succeeds."""
    if file.is_symlink() or (file.exists() and not file.is_file()):
        # A symlink, a device or a pipe is written directly, since a rename would replace it.
        yield file
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    suffix = f".draft-{os.urandom(4).hex()}{file.suffix[:16]}"
    temporary_path = file.with_name(_truncate_name(f".{file.stem}", suffix))
    try:
        yield temporary_path
        temporary_path.replace(file)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(file)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _truncate_name(stem: str, suffix: str) -> str:
    """Returns `stem + suffix`, with `stem` truncated to fit `MAX_NAME_BYTES`."""
    while len(os.fsencode(stem + suffix)) > MAX_NAME_BYTES:
        stem = stem[:-1]
    return stem + suffix


def acquire_lock(stream: IO[bytes]) -> None:
    """Locks `stream` exclusively until it is closed, or raises UsageError. It does nothing on Windows."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"{stream.name}: another run is writing to it; choose another name") from None
        except OSError:
            # Some network file systems do not support locks.
            return


def check_outputs(outputs: Iterable[Path], overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Raises UsageError if an output is one of `inputs`, or if it is a non-empty file and `overwrite` is False."""
    existing_outputs = [file for file in outputs if file.is_file()]
    input_ids = {_get_file_id(file) for file in inputs if file.exists()} if existing_outputs else set()
    for file in existing_outputs:
        if _get_file_id(file) in input_ids:
            raise UsageError(f"{file}: is an input, so it cannot be an output too")
        if file.stat().st_size and not overwrite:
            raise UsageError(f"{file}: exists already; choose another name, or add --overwrite")


def _get_file_id(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_dev, status.st_ino


def choose_output_directory(first_file: str = "records.jsonl") -> Path:
    """Returns railpath-out if it contains no file, and else a new numbered subdirectory.

    `first_file` is created exclusively, so that a concurrent run gets another directory.
    """
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    if not any(entry.is_file() for entry in OUTPUT_DIRECTORY.iterdir()):
        with suppress(FileExistsError):
            (OUTPUT_DIRECTORY / first_file).touch(exist_ok=False)
            return OUTPUT_DIRECTORY
    for run_number in count(2):
        directory = OUTPUT_DIRECTORY / f"run-{run_number}"
        with suppress(FileExistsError):
            directory.mkdir()
            break
    return directory


class UniqueNames:
    """Allocates file names in `directory` that are unique, also on a case-insensitive file system."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._use_counts: dict[str, int] = {}

    def reserve_path(self, stem: str, suffix: str, is_free: Callable[[Path], bool] = lambda _: True) -> Path:
        """Reserves and returns the first unused path that passes `is_free`, appending -2, -3 and so on to `stem`."""
        name = _truncate_name(stem, suffix)
        requested_name = name.casefold()
        while name.casefold() in self._use_counts or not is_free(self.directory / name):
            self._use_counts[requested_name] = self._use_counts.get(requested_name, 1) + 1
            name = _truncate_name(stem, f"-{self._use_counts[requested_name]}{suffix}")
        self._use_counts[name.casefold()] = 1
        return self.directory / name
