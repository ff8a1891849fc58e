"""Lists the media files of a directory in natural order."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from railpath.errors import InputError
from railpath.io.files import OUTPUT_DIRECTORY

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".webp", ".bmp", ".jif"}
    | {".jp2", ".j2k", ".jpf", ".jpx", ".heic", ".heif", ".hif", ".avif", ".pbm", ".pgm", ".ppm", ".pnm"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".insv", ".f4v", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".m2v", ".vob", ".mod", ".tod", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv", ".dav", ".gif"}
    | {".h264", ".264", ".h265", ".265", ".hevc", ".mjpg", ".mjpeg", ".ivf", ".nut", ".y4m", ".avc", ".obu"}
    | {".3gpp", ".qt", ".360", ".osv", ".divx", ".m1v", ".mpe", ".mpv", ".m2p", ".trp", ".rm", ".rmvb", ".wtv", ".ogm"}
)
HIDDEN_PREFIXES = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN")
"""Prefixes of hidden files, and of the metadata that file managers and network drives create."""


def compute_natural_sort_key(path: Path) -> list[list[str | int]]:
    """Returns a sort key that orders frame2 before frame10."""
    return [
        [int(token) if index % 2 else token for index, token in enumerate(re.split(r"(\d+)", part.casefold()))]
        for part in path.parts
    ]


def list_files(directory: Path, suffixes: frozenset[str]) -> list[Path]:
    """Returns the files with one of `suffixes` in `directory`, recursively and in natural order."""
    return [file for file in list_all_files(directory, Counter()) if file.suffix.lower() in suffixes]


def list_all_files(directory: Path, skipped: Counter[str]) -> list[Path]:
    """Returns the files in `directory`, recursively and in natural order. `skipped` counts the others, by reason."""
    if not directory.is_dir():
        raise InputError(f"{directory}: no such directory")
    return sorted(sorted(_walk_directories(directory, skipped)), key=compute_natural_sort_key)


def _walk_directories(root: Path, skipped: Counter[str]) -> Iterator[Path]:
    """Visits symlinks last, so that a directory which is reachable twice is listed under its real path."""
    visited = set(root.resolve().parents)
    directories = [root]
    symlinks: list[Path] = []
    while directories or symlinks:
        directory = directories.pop() if directories else symlinks.pop(0)
        real_path = directory.resolve()
        if real_path in visited:
            skipped["linked directories that are read already, or that lead back up"] += 1
            continue
        visited.add(real_path)
        try:
            entries = sorted(directory.iterdir())
        except OSError as error:
            skipped[f"directories that cannot be read ({error.strerror})"] += 1
            continue
        for entry in entries:
            if entry.name.startswith(HIDDEN_PREFIXES):
                skipped["hidden files and directories"] += 1
            elif not os.path.isdir(entry):  # noqa: PTH112
                yield entry
            elif entry.name == OUTPUT_DIRECTORY.name:
                skipped[f"{OUTPUT_DIRECTORY} directories, which hold results"] += 1
            else:
                (symlinks if entry.is_symlink() else directories).append(entry)


def list_images(directory: Path) -> list[Path]:
    return list_files(directory, IMAGE_SUFFIXES)
