"""Writes the review page's directory."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from railpath.applications.review import migration
from railpath.applications.review.events import Event, write_events
from railpath.applications.review.footage_search import FootageSearch
from railpath.applications.review.media import MediaFile, ProgressCallback, write_clips
from railpath.applications.review.page_data import CHUNK_SIZE, encode_clip, encode_event, write_record_chunks
from railpath.applications.review.proposals import select_proposals
from railpath.applications.review.ride import Ride, read_records, summarize_ride
from railpath.applications.review.source_names import assign_display_names, compute_source_id
from railpath.applications.review.verification import FootageVerifier
from railpath.errors import InputError
from railpath.io.files import check_outputs
from railpath.io.formats.annotations import sanitize_filename
from railpath.io.pages.assets import PAGE_NAME, copy_static_files, write_data_script
from railpath.io.pages.output_directory import OutputDirectory
from railpath.io.sources.images import write_image
from railpath.structures.scene import Scene

STATIC_DIRECTORY = Path(__file__).parent / "static"
EVENTS_NAME = "events.csv"
ASSETS_NAME = "review-files"
DEFAULT_SIGHT_M = 80.0

ProgressFactory = Callable[[str, int | None], AbstractContextManager[ProgressCallback]]


@dataclass(frozen=True)
class Review:
    page: Path
    events: list[Event]
    problems: list[InputError]
    """One error for each source whose footage is not shown. Its results are drawn on a blank background."""


@dataclass
class _WrittenFootage:
    files: dict[str, Path] = field(default_factory=dict)
    """The original file of each source that was found."""
    media: dict[int, MediaFile] = field(default_factory=dict)
    """Each clip's copy, by `Clip.first_index`."""
    errors: list[InputError] = field(default_factory=list)


def write_review(
    records: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    footage: str | os.PathLike[str] | None = None,
    topic: str | None = None,
    overwrite: bool = False,
    progress: ProgressFactory = lambda title, total: nullcontext(lambda: None),
) -> Review:
    """Writes index.html, events.csv and review-files/. Raises InputError if none of the footage can be shown.

    Args:
        records: A file that `railpath detect` wrote.
        folder: The output directory. Files that railpath did not write there, or that were modified, are kept.
        footage: The path of footage that has moved: a directory, or the only video or bag.
        topic: The image topic, for a bag that has several.
        overwrite: Whether an earlier page may be replaced, which happens only once the new one is complete.
        progress: Called as `with progress(title, total) as advance`, and then `advance()` after each item.

    Example:
        >>> write_review("ride.jsonl", "review").page
    """
    search = FootageSearch(Path(records), Path(footage) if footage else None, topic)
    search.check_footage_path(source_count=1)
    output = OutputDirectory(Path(folder), f"{ASSETS_NAME}/checksums.json")
    check_outputs([output.path / PAGE_NAME, output.path / EVENTS_NAME], overwrite, [search.records_file])
    migration.adopt_legacy_page(output)
    output.check_replaceable([PAGE_NAME, EVENTS_NAME, f"{ASSETS_NAME}/ride.js"], overwrite)
    with output.stage_files() as staging_directory:
        ride, errors = _write_page(search, output, staging_directory, progress)
    return Review(output.path / PAGE_NAME, ride.events, errors)


def _write_page(
    search: FootageSearch, output: OutputDirectory, staging_directory: Path, progress: ProgressFactory
) -> tuple[Ride, list[InputError]]:
    assets = staging_directory / ASSETS_NAME
    for name in ("records", "footage", "proposals"):
        (assets / name).mkdir(parents=True)
    copy_static_files(STATIC_DIRECTORY, staging_directory, assets)
    verifier = FootageVerifier(search)
    with progress("Reading records", None) as advance:
        scenes = verifier.sample_records(_report_progress(read_records(search.records_file), advance))
        ride = summarize_ride(write_record_chunks(scenes, assets / "records"))
    names = assign_display_names(clip.source for clip in ride.clips)
    search.check_footage_path(len(names))
    footage = _WrittenFootage()
    with progress("Preparing footage", None) as advance:
        for source, clips in groupby(ride.clips, key=lambda clip: clip.source):
            try:
                frame_source = search.find_footage(source)
                output.check_input(frame_source.path)
                verifier.verify_footage(source, frame_source)
                for clip, media in write_clips(list(clips), frame_source, assets / "footage", advance):
                    footage.media[clip.first_index] = media
                footage.files[source] = frame_source.path
            except InputError as error:
                footage.errors.append(error)
    if not footage.media:
        suffix = f" (and {len(footage.errors) - 1} more)" if len(footage.errors) > 1 else ""
        raise InputError(f"{footage.errors[0]}{suffix}")
    proposals = select_proposals(ride, footage.media)
    for index, thumbnail in proposals.items():
        write_image(thumbnail, assets / "proposals" / f"{index}.jpg")
    write_events((replace(event, source=names[event.source]) for event in ride.events), staging_directory / EVENTS_NAME)
    summary = _build_summary(ride, names, footage, search.records_file) | {"proposals": list(proposals)}
    write_data_script(assets / "ride.js", "receiveRide", summary)
    return ride, footage.errors


def _report_progress(scenes: Iterable[Scene], advance: ProgressCallback) -> Iterator[Scene]:
    for scene in scenes:
        yield scene
        advance()


def _build_summary(ride: Ride, names: dict[str, str], footage: _WrittenFootage, records_file: Path) -> dict[str, Any]:
    legacy_names = migration.assign_legacy_names(clip.source for clip in ride.clips)
    sources = {
        source: {
            "name": name,
            "sourceId": compute_source_id(source, footage.files.get(source)),
            "legacyNameHash": migration.hash_legacy_name(legacy_names[source]),
        }
        for source, name in names.items()
    }
    records_name = sanitize_filename(records_file.name)
    return {
        "title": next(iter(names.values())) if len(names) == 1 else records_name,
        "legacyKey": migration.compute_legacy_storage_key(legacy_names.values(), footage.files.values()),
        "records": shlex.quote(records_name),
        "view": ride.view,
        "layers": sorted(ride.layers),
        "medianSight": float(np.median(ride.sight_distances_m or [DEFAULT_SIGHT_M])),
        "chunkSize": CHUNK_SIZE,
        "clips": [sources[clip.source] | encode_clip(clip, footage.media.get(clip.first_index)) for clip in ride.clips],
        "uncertainties": ride.uncertainties.tolist(),
        "warningLevels": ride.warning_levels.tolist(),
        "events": [encode_event(event, clip) for clip in ride.clips for event in clip.events],
    }
