"""The names and ids under which sources appear in the page, the CSV and saved marks. They disclose no path."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from railpath.io.formats.annotations import sanitize_filename
from railpath.io.pages.output_directory import compute_checksum


def split_source(source: str) -> tuple[str, ...]:
    """Returns the components of a POSIX or Windows path, of which there is at least one."""
    parts = tuple(part for part in PurePosixPath(source.replace("\\", "/")).parts if part.strip("/"))
    return parts or ("footage",)


def get_base_name(source: str) -> str:
    return sanitize_filename(split_source(source)[-1])


def assign_display_names(sources: Iterable[str]) -> dict[str, str]:
    """Maps each source to its base name.

    Sources with the same base name also get their parent directory if the parents are siblings, and else a number.
    """
    groups = defaultdict(list)
    for source in dict.fromkeys(sources):
        groups[get_base_name(source)].append(source)
    names = {}
    for base_name, group in groups.items():
        paths = list(map(split_source, group))
        qualified_names = [sanitize_filename("/".join(path[-2:])) for path in paths]
        are_siblings = len({path[:-2] for path in paths}) == 1 and len(set(qualified_names)) == len(group)
        if len(group) == 1:
            names[group[0]] = base_name
        elif are_siblings:
            names |= zip(group, qualified_names)
        else:
            names |= {source: f"{base_name} ({number})" for number, source in enumerate(group, 1)}
    return names


def compute_source_id(source: str, file: Path | None) -> str:
    """Returns a hash of the base name and the content, which is independent of the directory and of other sources.

    `file` is the footage, or None if it is missing.
    """
    parts = [] if file is None else sorted(file.iterdir()) if file.is_dir() else [file]
    checksums = [compute_checksum(part) for part in parts if part.is_file()]
    return hashlib.sha256(ascii([get_base_name(source), *(checksums or [source])]).encode()).hexdigest()[:16]
