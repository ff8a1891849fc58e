"""Resolves a command's arguments to frame sources."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from railpath.errors import InputError
from railpath.io.sources.frame_source import FrameSource, resolve_sources
from railpath.io.sources.timing import FULL_EXCERPT, Excerpt


@dataclass
class InputCollection:
    sources: list[FrameSource] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)
    """One for each argument that resolves to no source."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of skipped directory entries and streams, by reason."""


def collect_inputs(
    arguments: list[str],
    topic: str | None = None,
    excerpt: Excerpt = FULL_EXCERPT,
    drawing_directory: Path | None = None,
) -> InputCollection:
    """An invalid argument does not affect the others. A `drawing_directory` inside an input directory is excluded."""
    inputs = InputCollection()
    still_indices = count()
    for argument in arguments:
        try:
            sources = resolve_sources(argument, topic, inputs.skipped)
        except InputError as error:
            inputs.errors.append(error)
            continue
        if drawing_directory and _is_inside(drawing_directory, Path(argument)):
            sources = [source for source in sources if not _is_inside(source.path, drawing_directory)]
        for source in sources:
            if stream_count := source.count_additional_streams():
                inputs.skipped["additional video streams; the largest of each file is read"] += stream_count
            if source.kind != "still" or next(still_indices) % excerpt.every == 0:
                inputs.sources.append(replace(source, excerpt=excerpt))
    if not inputs.sources and not inputs.errors:
        inputs.errors.append(InputError(f"{arguments[0]}: holds no input but the drawings in {drawing_directory}"))
    return inputs


def _is_inside(path: Path, directory: Path) -> bool:
    # Path.resolve would fail on a symlink to itself.
    return Path(os.path.realpath(directory)) in Path(os.path.realpath(path)).parents
