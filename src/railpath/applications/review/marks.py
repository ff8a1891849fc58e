"""Converts the list of marks that the page saves into a directory for labelme."""

import filecmp
import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

from railpath.applications.review.events import Timestamp
from railpath.applications.review.footage_search import FootageSearch, read_frames_at
from railpath.applications.review.migration import assign_legacy_names
from railpath.applications.review.ride import read_records
from railpath.applications.review.source_names import assign_display_names, compute_source_id, get_base_name
from railpath.applications.review.verification import FootageVerifier
from railpath.errors import InputError
from railpath.io.formats import labelme
from railpath.io.formats.annotations import read_bytes, sanitize_filename, translate_read_errors
from railpath.io.pages.output_directory import OutputDirectory
from railpath.io.sources.directories import IMAGE_SUFFIXES
from railpath.io.sources.images import write_image
from railpath.structures.scene import Scene

MANIFEST_NAME = ".railpath-checksums"
MAX_STEM_BYTES = 200


class Mark(NamedTuple):
    name: str
    frame: int
    source_id: str | None


@dataclass
class ExportSummary:
    written_count: int = 0
    kept_labels: list[Path] = field(default_factory=list)
    """Label files that were not replaced, since the user may have corrected them."""


def export_marked_frames(search: FootageSearch, marks_file: Path, directory: Path, overwrite: bool) -> ExportSummary:
    """Writes each marked frame as an image without metadata, with its predictions as a labelme file."""
    marks = _read_marks(marks_file)
    verifier = FootageVerifier(search)
    sources = list(
        dict.fromkeys(scene.source or "" for scene in verifier.sample_records(read_records(search.records_file)))
    )
    search.check_footage_path(len(sources))
    resolver = _SourceResolver(sources, search, marks_file)
    unmatched = {(resolver.resolve_source(mark), mark.frame): mark for mark in marks}
    scenes = [
        scene for scene in read_records(search.records_file) if unmatched.pop((scene.source or "", scene.frame), None)
    ]
    if mark := next(iter(unmatched.values()), None):
        raise InputError(
            f"{marks_file}: marks frame {mark.frame} of {mark.name}, but {search.records_file} has no record of it"
        )
    output = OutputDirectory(directory, MANIFEST_NAME)
    with output.stage_files(remove_stale=False) as staging_directory, tempfile.TemporaryDirectory() as temporary:
        exporter = _LabelExporter(output, staging_directory, overwrite)
        for scene, image_file, original_file in _extract_images(scenes, search, verifier, Path(temporary)):
            exporter.export_frame(scene, image_file, original_file)
    return exporter.summary


def _read_marks(file: Path) -> list[Mark]:
    with translate_read_errors(file, "which should be a list that the page saved"):
        items = json.loads(read_bytes(file))["marks"]
        marks = [Mark(str(item["source"]), int(item["frame"]), item.get("source_id")) for item in items]
    if not marks:
        raise InputError(f"{file}: contains no marks")
    return marks


class _SourceResolver:
    """Finds the source of a mark. The set of sources, and with it the display names, may have changed since."""

    def __init__(self, sources: list[str], search: FootageSearch, marks_file: Path) -> None:
        self._search = search
        self._marks_file = marks_file
        self._name_tables = [assign_display_names(sources), assign_legacy_names(sources)]
        self._sources_by_base_name = defaultdict(list)
        for source in sources:
            self._sources_by_base_name[get_base_name(source)].append(source)

    def resolve_source(self, mark: Mark) -> str | None:
        base_name = get_base_name(re.sub(r" \(\d+\)$", "", mark.name))
        candidates = self._sources_by_base_name[get_base_name(mark.name)] or self._sources_by_base_name[base_name]
        if mark.source_id:
            matches = [source for source in candidates if self._compute_id(source) == mark.source_id]
            if matches or len(candidates) > 1:
                return next(iter(matches), None)
            # Re-encoded footage has another id.
            return next(iter(candidates), None)
        matches = [source for source in candidates if any(names[source] == mark.name for names in self._name_tables)]
        matches = matches or [
            source
            for source in candidates
            if f"/{sanitize_filename(source)}".replace("\\", "/").endswith(f"/{mark.name}")
        ]
        if len(matches) > 1:
            raise InputError(f"{self._marks_file}: {mark.name} could be {matches[0]} or {matches[1]}; mark it again")
        return next(iter(matches), None)

    def _compute_id(self, source: str) -> str:
        try:
            return compute_source_id(source, self._search.find_footage(source).path)
        except InputError:
            return compute_source_id(source, None)


def _extract_images(
    scenes: list[Scene], search: FootageSearch, verifier: FootageVerifier, directory: Path
) -> Iterator[tuple[Scene, Path, Path]]:
    """Yields each scene, a temporary image of its pixels, and its footage. Marks may be hours apart, so this seeks."""
    scenes = sorted(scenes, key=lambda scene: (scene.source or "", scene.frame))
    for source, group in groupby(scenes, key=lambda scene: scene.source or ""):
        footage = search.find_footage(source)
        verifier.verify_footage(source, footage)
        marked = list(group)
        frames = read_frames_at(footage, map(Timestamp.from_scene, marked), (marked[0].width, marked[0].height))
        stem = sanitize_filename(footage.path.stem).encode()[:MAX_STEM_BYTES].decode(errors="ignore")
        is_jpeg = footage.path.suffix.lower() in (".jpg", ".jpeg")
        for scene, frame in zip(marked, frames):
            still_name = f"{stem}{footage.path.suffix if is_jpeg else '.png'}"
            file = directory / (still_name if footage.kind == "still" else f"{stem}-{scene.frame:06}.jpg")
            write_image(frame.pixels, file)
            yield scene, file, footage.path


@dataclass
class _LabelExporter:
    output: OutputDirectory
    staging_directory: Path
    overwrite: bool
    summary: ExportSummary = field(default_factory=ExportSummary)
    _used_stems: set[str] = field(default_factory=set)

    def export_frame(self, scene: Scene, image_file: Path, original_file: Path) -> None:
        """Stages the image and its labels, unless the directory has this image with labels that the user modified."""
        stems = (image_file.stem + (f"-{number}" if number > 1 else "") for number in count(1))
        stem = next(stem for stem in stems if self._is_available(stem, image_file, original_file))
        self._used_stems.add(stem.casefold())
        image_name = stem + image_file.suffix
        label_name = f"{stem}.json"
        if self.output.contains(label_name) and not self.output.is_unmodified(label_name):
            self.summary.kept_labels.append(self.output.path / label_name)
            return
        if not self.output.contains(image_name):
            shutil.move(image_file, self.staging_directory / image_name)
        labelme.write(replace(scene, source=image_name), self.staging_directory / label_name)
        self.summary.written_count += 1

    def _is_available(self, stem: str, image_file: Path, original_file: Path) -> bool:
        """Returns True if `stem` is unused, or names this same image. labelme pairs files by their stem."""
        if stem.casefold() in self._used_stems:
            return False
        if not self.overwrite:
            self.output.check_replaceable([f"{stem}.json"], overwrite=False)
        existing = self.output.path / (stem + image_file.suffix)
        if existing.is_file():
            return any(filecmp.cmp(existing, file, shallow=False) for file in (image_file, original_file))
        return not any(self.output.contains(stem + suffix) for suffix in (".json", *IMAGE_SUFFIXES))
