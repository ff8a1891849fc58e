"""Digests of a run's options and inputs. They are stored in its records, and `--resume` compares them."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from railpath.io.sources.directories import list_all_files
from railpath.io.sources.frame_source import FrameSource

PROVENANCE_KEY = "provenance"
"""The record key. Its value is `{"input": digest or null, "options": {option: digest}}`."""
DIGEST_BYTES = 6
BLOCK_BYTES = 1 << 20
MAX_BLOCK_COUNT = 64
"""A larger file is sampled at this many evenly spaced blocks, and at its end."""


def compute_option_digests(options: Mapping[str, object]) -> dict[str, str]:
    """Returns a digest for each option. A value that names a file or directory is represented by its content."""
    return {name: _compute_value_digest(value) for name, value in sorted(options.items())}


def compute_input_digest(source: FrameSource) -> str | None:
    """Returns None for a stream, a URL, a pipe or an unreadable file."""
    return _compute_content_digest(source.path) if source.is_on_disk else None


def _compute_value_digest(value: object) -> str:
    if isinstance(value, str | Path) and value and (digest := _compute_content_digest(Path(value))):
        return digest
    text = str(sorted(value) if isinstance(value, list | tuple) else value)
    return hashlib.blake2b(os.fsencode(text), digest_size=DIGEST_BYTES).hexdigest()


def _compute_content_digest(path: Path) -> str | None:
    digest = hashlib.blake2b(digest_size=DIGEST_BYTES)
    try:
        paths = list_all_files(path, Counter()) if path.is_dir() else [path]
        files = [file for file in paths if file.is_file()]
        for file in files:
            for block in _read_blocks(file):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest() if files else None


def _read_blocks(file: Path) -> Iterator[bytes]:
    size = file.stat().st_size
    yield size.to_bytes(8)
    stride = max(BLOCK_BYTES, math.ceil(size / MAX_BLOCK_COUNT))
    with file.open("rb") as stream:
        for offset in (*range(0, size - BLOCK_BYTES, stride), max(size - BLOCK_BYTES, 0)):
            stream.seek(offset)
            yield stream.read(BLOCK_BYTES)
