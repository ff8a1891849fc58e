"""Compiled networks in the user's cache directory. If that is not writable, each start compiles again.

OpenVINO's own cache has no checksum, so a file corrupted by a power failure would give wrong results permanently.
"""

import gzip
import hashlib
import zlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from railpath.io.files import write_atomically


def _get_entry_path(key: bytes) -> Path:
    return user_cache_path("railpath", appauthor=False) / f"{hashlib.sha256(key).hexdigest()[:32]}.gz"


def read_entry(key: bytes) -> bytes:
    """Returns the entry for `key`, or empty bytes if it is missing or corrupt."""
    with suppress(OSError, RuntimeError, EOFError, zlib.error):
        return gzip.decompress(_get_entry_path(key).read_bytes())
    return b""


def write_entry(key: bytes, compiled: bytes) -> None:
    with suppress(OSError, RuntimeError), write_atomically(_get_entry_path(key)) as temporary_path:
        temporary_path.write_bytes(gzip.compress(compiled, compresslevel=0))
