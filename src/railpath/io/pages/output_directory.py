"""An output directory in which only files that railpath wrote, and nobody has modified since, are ever replaced."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from railpath.errors import UsageError
from railpath.io.files import write_atomically
from railpath.io.formats.annotations import translate_read_errors

CHECKSUM_PREFIX_BYTES = 16 * 2**20
"""Of a larger file, such as a video, the checksum covers this prefix and the size."""


def compute_checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return f"{file.stat().st_size}-{hashlib.sha256(stream.read(CHECKSUM_PREFIX_BYTES)).hexdigest()[:16]}"


class OutputDirectory:
    """File names are POSIX paths relative to `path`.

    Args:
        path: The directory, which need not exist.
        manifest_name: The file that lists the checksum of each file written.
    """

    def __init__(self, path: Path, manifest_name: str) -> None:
        self.path = path
        self.manifest_file = path / manifest_name
        self.checksums: dict[str, str] = {}
        if self.manifest_file.is_file():
            with translate_read_errors(self.manifest_file):
                self.adopt_files(json.loads(self.manifest_file.read_bytes()).items())

    def adopt_files(self, checksums: Iterable[tuple[str, str]]) -> None:
        """Registers files that railpath wrote, as (name, checksum). Names that leave the directory are ignored."""
        root = self.path.resolve()
        self.checksums |= {name: value for name, value in checksums if (root / name).resolve().is_relative_to(root)}

    def contains(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def is_unmodified(self, name: str) -> bool:
        """Returns True if railpath wrote this file and its content is unchanged."""
        file = self.path / name
        return name in self.checksums and file.is_file() and compute_checksum(file) == self.checksums[name]

    def check_replaceable(self, names: Iterable[str], overwrite: bool = True) -> None:
        """Raises UsageError if writing any of `names` would lose data."""
        for name in filter(self.contains, names):
            file = self.path / name
            if file.is_file() and not file.stat().st_size:
                continue
            if not overwrite:
                raise UsageError(f"{file}: exists already; choose another directory, or add --overwrite")
            if not self.is_unmodified(name):
                cause = "was modified after railpath wrote it" if name in self.checksums else "is not railpath's output"
                raise UsageError(f"{file}: {cause}, so --overwrite keeps it; move it, or choose another directory")

    def check_input(self, file: Path) -> None:
        """Raises UsageError if an input `file` is one of the files that may be replaced."""
        root = self.path.resolve()
        if file.resolve().is_relative_to(root) and file.resolve().relative_to(root).as_posix() in self.checksums:
            raise UsageError(f"{file}: is an input, but is part of the output in {self.path}")

    @contextmanager
    def stage_files(self, remove_stale: bool = True) -> Iterator[Path]:
        """Yields a temporary directory, whose files move into `path` if the block succeeds.

        With `remove_stale`, unmodified files of the previous run that were not written again are deleted.
        """
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix=".staging-", dir=self.path) as name:
                yield Path(name)
                self._commit_files(Path(name), remove_stale)
        finally:
            if is_new:
                # This succeeds only if nothing was written.
                with suppress(OSError):
                    self.path.rmdir()

    def _commit_files(self, staging_directory: Path, remove_stale: bool) -> None:
        files = sorted(file for file in staging_directory.rglob("*") if file.is_file())
        staged = {file.relative_to(staging_directory).as_posix(): compute_checksum(file) for file in files}
        self.check_replaceable(staged)
        for name in self.checksums.keys() - staged.keys() if remove_stale else ():
            if self.is_unmodified(name):
                (self.path / name).unlink()
            del self.checksums[name]
        try:
            for name, checksum in staged.items():
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                (staging_directory / name).replace(self.path / name)
                self.checksums[name] = checksum
        finally:
            with write_atomically(self.manifest_file) as temporary_path:
                temporary_path.write_text(json.dumps(self.checksums, indent=0), encoding="ascii")
