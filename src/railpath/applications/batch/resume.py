"""Resumes a run: finds the inputs that its record file holds completely."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from railpath.applications.batch.outputs import BatchItem, canonicalize_source
from railpath.applications.batch.provenance import PROVENANCE_KEY, compute_input_digest
from railpath.errors import InputError, UsageError
from railpath.io.files import acquire_lock, write_atomically
from railpath.io.sources.frame_source import FrameSource

RECORD_PREFIX = b'{"version"'
SUMMARY_KEYS = ("frame", "time", PROVENANCE_KEY)
MTIME_RESOLUTION_S = 2.0
"""That of FAT. Without provenance, a still counts as replaced if it is newer than the record file."""


@dataclass(frozen=True)
class RunConfig:
    """What must be equal for two runs to share a record file."""

    view: str
    option_digests: dict[str, str]
    has_camera: bool
    has_warning: bool


@dataclass
class _InputSummary:
    """What the records hold of one input."""

    source_names: set[str] = field(default_factory=set)
    first_frame_indices: list[int] = field(default_factory=list)
    """The first two, which give the run's start and stride."""
    last_record: dict[str, Any] = field(default_factory=dict)
    """Only the keys of `SUMMARY_KEYS`."""


class RecordFile:
    """The records of an earlier run."""

    def __init__(self, file: Path, config: RunConfig) -> None:
        self.unverified_count = 0
        """The number of records without provenance, as versions up to 0.5.0 wrote them."""
        self._file = file
        self._config = config
        self._complete_bytes = 0

    def prepare_resume(self, items: list[BatchItem]) -> list[BatchItem]:
        """Returns the pending items, and removes their incomplete or outdated records. A stream's are kept."""
        if not self._file.is_file():
            return items
        with self._file.open("r+b") as stream:
            acquire_lock(stream)
            summaries = self._summarize_inputs()
            self._reject_ambiguous_sources(items, summaries)
            pending_items = []
            outdated_names: set[str] = set()
            for source, drawing_path in items:
                summary = None if source.kind == "live" else summaries.get(canonicalize_source(repr(source)))
                if summary and self._is_unchanged(source, summary) and self._is_complete(source, summary):
                    continue
                pending_items.append((source, drawing_path))
                outdated_names |= summary.source_names if summary else set()
            if self._complete_bytes < self._file.stat().st_size:
                stream.truncate(self._complete_bytes)
            # An editor may have removed the final newline.
            stream.seek(max(self._complete_bytes - 1, 0))
            if stream.read(1) not in (b"", b"\n"):
                stream.write(b"\n")
        if outdated_names:
            self._remove_records(outdated_names)
        return pending_items

    def _read_records(self) -> Iterator[tuple[bytes, dict[str, Any]]]:
        """Yields each complete line with its record. A truncated last line is omitted."""
        self._complete_bytes = 0
        with self._file.open("rb") as lines:
            for line in lines:
                record = _parse_line(line)
                has_record_prefix = RECORD_PREFIX.startswith(line[: len(RECORD_PREFIX)])
                if record is None and has_record_prefix and not line.endswith(b"\n"):
                    return
                self._complete_bytes += len(line)
                if line.isspace():
                    continue
                if not _is_record(record):
                    raise UsageError(f"{self._file}: does not hold railpath's records, so it cannot be resumed")
                yield line, record

    def _summarize_inputs(self) -> dict[str, _InputSummary]:
        """Returns a summary for each canonical source."""
        summaries: dict[str, _InputSummary] = {}
        summaries_by_name: dict[str, _InputSummary] = {}
        for _, record in self._read_records():
            self._validate_config(record)
            self.unverified_count += PROVENANCE_KEY not in record
            name = record["source"]
            if name not in summaries_by_name:
                summaries_by_name[name] = summaries.setdefault(self._resolve_source(name), _InputSummary())
            summary = summaries_by_name[name]
            summary.source_names.add(name)
            if len(summary.first_frame_indices) < 2:
                summary.first_frame_indices.append(record["frame"])
            summary.last_record = {key: record.get(key) for key in SUMMARY_KEYS}
        return summaries

    def _validate_config(self, record: dict[str, Any]) -> None:
        config = self._config
        if record["view"] != config.view:
            raise UsageError(f"{self._file}: is of the {record['view']} view, so --view {config.view} cannot resume it")
        if PROVENANCE_KEY in record:
            differences = record[PROVENANCE_KEY]["options"].items() ^ config.option_digests.items()
            options = sorted({option for option, _ in differences})
        else:
            lines = record.get("paths") or record.get("tracks") or []
            options = ["--camera"] * any(("ground_m" in line) != config.has_camera for line in lines)
            options += ["--warn, --boxes or --objects"] * (("warning" in record) != config.has_warning)
        if options:
            raise UsageError(
                f"{self._file}: was written with another {' and '.join(options)} than this run has; "
                "resume with the same options and files, or choose another --json file"
            )

    def _resolve_source(self, name: str) -> str:
        """A relative path is resolved against the working directory, or else against the record file's."""
        sibling_path = self._file.parent / name
        is_sibling = not os.path.lexists(name) and os.path.lexists(sibling_path)
        return canonicalize_source(str(sibling_path) if is_sibling else name)

    def _reject_ambiguous_sources(self, items: list[BatchItem], summaries: dict[str, _InputSummary]) -> None:
        """Raises UsageError where records cannot be assigned to one input, which would be skipped or duplicated."""
        url_counts = Counter(repr(source) for source, _ in items if source.kind == "video" and not source.is_on_disk)
        for name, count in url_counts.items():
            if count > 1 and name in summaries:
                raise UsageError(f"{name}: several URLs have this name in the records, so they cannot be resumed")
        unresolved_parts = {
            tuple(part for part in Path(name).parts if part != "..")
            for canonical_name, summary in summaries.items()
            for name in summary.source_names
            if not os.path.lexists(canonical_name)
        }
        for source, _ in items if unresolved_parts else []:
            canonical_name = canonicalize_source(repr(source))
            parts = Path(canonical_name).parts
            has_unresolved_suffix = any(parts[index:] in unresolved_parts for index in range(1, len(parts)))
            if source.is_on_disk and canonical_name not in summaries and has_unresolved_suffix:
                raise UsageError(
                    f"{self._file}: may hold {source} under a path that is not found from here; "
                    "resume from the directory where the run began"
                )

    def _is_unchanged(self, source: FrameSource, summary: _InputSummary) -> bool:
        if provenance := summary.last_record[PROVENANCE_KEY]:
            # An input that cannot be read now keeps its records.
            return compute_input_digest(source) in (provenance["input"], None)
        if source.kind != "still" or not source.path.is_file():
            return True
        return source.path.stat().st_mtime <= self._file.stat().st_mtime + MTIME_RESOLUTION_S

    def _is_complete(self, source: FrameSource, summary: _InputSummary) -> bool:
        """Decodes the source to decide, since a header's frame count may be missing or wrong."""
        if source.kind == "still":
            return True
        last_index = summary.last_record["frame"]
        last_time_s = summary.last_record["time"] or 0.0
        first_indices, _ = _read_frame_indices(source, 0, len(summary.first_frame_indices))
        excerpt = source.excerpt
        tail_indices: list[int] = []
        is_damaged = False
        if last_time_s < excerpt.end_s:
            tail = replace(source, excerpt=replace(excerpt, start_s=max(last_time_s, 0), every=1))
            tail_indices, is_damaged = _read_frame_indices(tail, last_index, excerpt.every + 1)
        if first_indices != summary.first_frame_indices or tail_indices[:1] != [last_index]:
            raise UsageError(
                f"{self._file}: holds other frames of {source} than this run finds; "
                "resume with the same file, --start, --end and --every"
            )
        return len(tail_indices) <= excerpt.every and not is_damaged

    def _remove_records(self, source_names: set[str]) -> None:
        file = self._file.resolve()
        self.unverified_count = 0
        with write_atomically(file) as temporary_path, temporary_path.open("wb") as stream:
            shutil.copymode(file, temporary_path)
            for line, record in self._read_records():
                if record["source"] not in source_names:
                    stream.write(line)
                    self.unverified_count += PROVENANCE_KEY not in record


def _parse_line(line: bytes) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _is_record(record: Any) -> bool:
    match record:
        case {"provenance": {"input": None | str(), "options": dict(options)}}:
            if not all(isinstance(digest, str) for digest in options.values()):
                return False
        case {"provenance": _}:
            return False
    match record:
        case {"source": str(), "frame": int(), "view": str(), "time": None | int() | float()}:
            return True
    return False


def _read_frame_indices(source: FrameSource, first_index: int, max_count: int) -> tuple[list[int], bool]:
    """Returns up to `max_count` frame indices from `first_index`, and whether a read error ended them."""
    indices: list[int] = []
    try:
        for frame in islice((frame for frame in source.read_frames() if frame.index >= first_index), max_count):
            indices.append(frame.index)
    except InputError:
        return indices, True
    return indices, False
