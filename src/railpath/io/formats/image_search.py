"""Resolves the image names in label files to paths, for the directory layouts of common label tools."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path
from urllib.parse import unquote

from railpath.io.sources.directories import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files

LABEL_DIRECTORY = re.compile(r"annotations?|ann|labels?|jsons?|(\w+_)?masks?|gt|ground.?truth|segmentation\w*", re.I)
"""Names of label directories, whose images are in a sibling directory."""
MASK_DIRECTORY = re.compile(r"(\w+_)?masks?|gt|ground.?truth", re.I)
"""The subset in which a JPEG is also a mask. The other directories may contain images with their labels."""
MASK_STEM_SUFFIX = re.compile(r"[-_. ](mask|gt|label|seg|segmentation)s?$", re.I)
MASK_SUFFIXES = frozenset({".png", ".bmp", ".tif", ".tiff"})
URL_DECORATION = re.compile(r"^.*\?d=|\?.*$")
"""The parts that are not the path, in Label Studio's /data/local-files/?d=a%20b.jpg or in a signed URL."""
UPLOAD_PREFIX = re.compile(r"^(?!\d{8})[0-9a-f]{8}(-|__)")
"""Label Studio's prefix for an uploaded file. Eight decimal digits are more likely a date."""
DirectoryNames = tuple[str, ...]


def resolve_named_path(file: Path, name: str) -> Path:
    """Returns `name`, which may have Windows separators, relative to the directory of the label `file`."""
    return file.parent / name.replace("\\", "/")


def path_exists(path: Path) -> bool:
    """Returns False, and does not raise, for a name that the file system rejects."""
    return os.path.exists(path)  # noqa: PTH110


def is_mask(file: Path, root: Path) -> bool:
    """Returns True if the stem of `file`, or one of its directories below `root`, marks it as a mask."""
    if MASK_STEM_SUFFIX.search(file.stem):
        return True
    directories = file.relative_to(root).parts[:-1]
    pattern = LABEL_DIRECTORY if file.suffix.lower() in MASK_SUFFIXES else MASK_DIRECTORY
    return any(map(pattern.fullmatch, directories))


class ImageSearch:
    """Finds images and videos in a label set's directory, recursively."""

    def __init__(self, directory: Path) -> None:
        self.root = directory
        for relative_path in (".", ".."):
            # As for DATA/annotations and DATA/masks/train.
            path = Path(os.path.normpath(directory / relative_path))
            if LABEL_DIRECTORY.fullmatch(path.resolve().name):
                self.root = Path(os.path.normpath(path / ".."))
                break

    @cached_property
    def media_files(self) -> list[Path]:
        files = list_files(self.root, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
        return [file for file in files if not is_mask(file, self.root)]

    @cached_property
    def _files_by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for file in self.media_files:
            index[_normalize_name(file.name)].append(file)
            index[_normalize_name(file.stem)].append(file)
        return index

    @cached_property
    def _directory_names(self) -> dict[Path, DirectoryNames]:
        return {file: _list_directory_names(file) for file in self.media_files}

    def find(self, file: Path, name: str, split: str = "") -> Path | None:
        """Returns the image that a label `file` calls `name`, or None if there is no unique best match.

        Args:
            file: The label file.
            name: A path relative to the label file or from another computer, with or without its suffix.
            split: The subset, such as train, whose directory is preferred.
        """
        named_path = resolve_named_path(file, name)
        if path_exists(named_path) and named_path.is_file():
            return named_path
        decoded_name = resolve_named_path(file, unquote(URL_DECORATION.sub("", name))).name
        keys = map(_normalize_name, (named_path.name, decoded_name, UPLOAD_PREFIX.sub("", decoded_name)))
        candidates = next((self._files_by_name[key] for key in keys if key in self._files_by_name), [])
        if len(candidates) < 2:
            return next(iter(candidates), None)
        named_directories = Path(name.replace("\\", "/")).parent.parts
        label_directories = _list_directory_names(file)
        ranks = [
            _rank_candidate(self._directory_names[candidate], named_directories, label_directories, split)
            for candidate in candidates
        ]
        return candidates[ranks.index(max(ranks))] if ranks.count(max(ranks)) == 1 else None


def _normalize_name(name: str) -> str:
    """macOS stores accented letters decomposed, and Windows is case-insensitive."""
    return unicodedata.normalize("NFC", name).casefold()


def _list_directory_names(file: Path) -> DirectoryNames:
    return Path(os.path.normpath(file.absolute())).parent.parts


def _rank_candidate(
    directories: DirectoryNames, named_directories: DirectoryNames, label_directories: DirectoryNames, split: str
) -> tuple[int, ...]:
    """Returns a rank that grows with the similarity of `directories` to the named path, then to the label file's."""
    common_suffix_count = _count_common_prefix(directories[::-1], named_directories[::-1])
    common_prefix_count = _count_common_prefix(directories, label_directories)
    common_name_count = len(set(directories) & set(label_directories))
    return common_suffix_count, split in directories, common_prefix_count, common_name_count, "images" in directories


def _count_common_prefix(first: DirectoryNames, second: DirectoryNames) -> int:
    return sum(takewhile(bool, map(eq, first, second, strict=False)))
