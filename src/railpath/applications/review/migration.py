"""Reads what version 0.5.0 stored: its source names, its browser storage key, and its page directory."""

import hashlib
import json
import math
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from railpath.applications.review.source_names import split_source
from railpath.io.formats.annotations import sanitize_filename, translate_read_errors
from railpath.io.pages.output_directory import OutputDirectory, compute_checksum

LEGACY_STATIC_FILES = ("lists.js", "main.js", "overlay.js", "player.js", "records.js", "style.css", "timeline.js")


def assign_legacy_names(sources: Iterable[str]) -> dict[str, str]:
    """Maps each source to its path without the directories that all sources share."""
    paths = {source: split_source(source) for source in sources}
    levels = zip(*(path[:-1] for path in paths.values()))
    shared_count = sum(takewhile(bool, (len(set(names)) == 1 for names in levels)))
    return {source: sanitize_filename("/".join(path[shared_count:])) for source, path in paths.items()}


def hash_legacy_name(name: str) -> int:
    """The page gets only this hash, since the name may contain directories. See `hashLegacyName`."""
    value = 0
    for character in name:
        value = (value * 31 + ord(character)) % 2**32
    return value


def compute_legacy_storage_key(legacy_names: Iterable[str], footage_files: Iterable[Path]) -> str:
    sizes = [file.stat().st_size for file in footage_files]
    return hashlib.sha256(ascii([*legacy_names, *sizes]).encode()).hexdigest()[:16]


def adopt_legacy_page(output: OutputDirectory) -> None:
    """Registers the files of a page that has no manifest. Its summary script lists them."""
    summary_file = output.path / "review-files/ride.js"
    if output.checksums or not summary_file.is_file():
        return
    with translate_read_errors(summary_file):
        summary = json.loads(summary_file.read_text("ascii").removeprefix("receiveRide(").removesuffix(");\n"))
        chunk_count = math.ceil(len(summary["doubts"]) / summary["chunkSize"])
        assets = [
            "ride.js",
            *LEGACY_STATIC_FILES,
            *(f"records/{index}.js" for index in range(chunk_count)),
            *(f"footage/{clip['file']}" for clip in summary["clips"] if clip["file"]),
            *(f"proposals/{index}.jpg" for index in summary["proposals"]),
        ]
    names = ["index.html", "events.csv", *(f"review-files/{name}" for name in assets)]
    output.adopt_files((name, compute_checksum(output.path / name)) for name in names if (output.path / name).is_file())
