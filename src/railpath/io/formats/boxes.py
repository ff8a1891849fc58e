"""Boxes from an object detector, as a COCO results file or a COCO dataset."""

import filecmp
import math
import os
import unicodedata
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from railpath.errors import InputError, UsageError
from railpath.geometry.lens import have_same_aspect_ratio
from railpath.io.formats.annotations import read_json, translate_read_errors
from railpath.io.formats.coco import extract_outline
from railpath.structures.arrays import Size
from railpath.structures.obstacle import Obstacle
from railpath.structures.pixel_grid import make_rescaler
from railpath.structures.scene import Scene

MAX_NORMALIZED_VALUE = 1.5
"""A `bbox` with no larger value is normalized to the image size. Detectors exceed 1 at the image border."""
MAX_OVERFLOW_FRACTION = 0.1
"""Of the image size, by which an unclipped box may extend past the right or bottom border."""


@dataclass(eq=False)
class _ImageEntry:
    """The boxes of one image."""

    name: str
    """`file_name`, or else `image_id`."""
    size: Size | None = None
    obstacles: list[Obstacle] = field(default_factory=list)
    segmentations: list[Any] = field(default_factory=list)
    """One for each obstacle. They are decoded on demand, since a video's masks would take minutes."""

    @property
    def parts(self) -> tuple[str, ...]:
        path = PureWindowsPath(self.name)
        return tuple(part for part in path.parts if part not in (path.anchor, ".."))


class BoxFile:
    """The boxes of a COCO file, by image.

    In a results file, `image_id` is a still's path, file name or stem, or a video's frame index from 0. In a dataset,
    `images` gives the names and the sizes, and `categories` the labels.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        content = read_json(file)
        if not isinstance(content, dict):
            content = {"images": [], "annotations": content}
        with translate_read_errors(file):
            entries_by_id = _parse_images(content["images"])
            labels = {_normalize_id(item["id"]): str(item["name"]) for item in content.get("categories", [])}
            annotations = list(content["annotations"])
        self._lists_images = bool(entries_by_id)
        for number, annotation in enumerate(annotations, 1):
            with translate_read_errors(file, f"box {number}"):
                image_id = _normalize_id(annotation["image_id"])
                entry = entries_by_id.setdefault(image_id, _ImageEntry(image_id))
                entry.obstacles.append(_parse_obstacle(annotation, labels))
                entry.segmentations.append(annotation.get("segmentation"))
        self._entries = list(entries_by_id.values())
        self._entries_by_name: dict[str, list[_ImageEntry]] = defaultdict(list)
        for entry in self._entries:
            self._entries_by_name[_normalize_id(PureWindowsPath(entry.name).name)].append(entry)
        self._corner_extent = _compute_corner_extent(self._entries)
        self._used_entries: set[_ImageEntry] = set()
        self._outside_count = 0
        self._is_indexed_by_frame = False
        self._last_frame_index: int | None = None

    def bind_inputs(self, stills: list[Path]) -> None:
        """Raises UsageError unless the file is for `stills` or, if that is empty, for a video."""
        self._is_indexed_by_frame = not stills
        still_by_entry: dict[_ImageEntry, Path] = {}
        for still in stills:
            for entry in self._match_still(still):
                other_still = still_by_entry.setdefault(entry, still)
                if os.path.realpath(other_still) != os.path.realpath(still):
                    raise UsageError(
                        f"{self.file}: {entry.name} matches both {other_still} and {still}; "
                        "name each image by its path in that file"
                    )
        has_match = bool(still_by_entry) if stills else any(map(str.isdecimal, self._entries_by_name))
        if self._entries and not has_match:
            raise UsageError(
                f"{self.file}: image_id {self._entries[0].name} names no input; use an image's path or a frame's index"
            )

    def covers_frame(self, scene: Scene) -> bool | None:
        """Returns whether the file has a result for the scene's frame, which may be that there are no boxes.

        Returns None for a frame that a results file omits: the detector may have skipped it or found nothing.
        """
        if self._match_scene(scene):
            return True
        return False if self._lists_images else None

    def get_obstacles(self, scene: Scene) -> list[Obstacle]:
        """Returns the obstacles in the scene's frame, in its pixel coordinates."""
        obstacles = []
        for entry in self._match_scene(scene):
            self._validate_box_format(entry, entry.size or (scene.width, scene.height))
            obstacles += self._build_obstacles(entry, scene)
        return obstacles

    def mark_checked(self, scene: Scene) -> None:
        """Records that `scene` was checked, for `count_skipped`."""
        self._used_entries.update(self._match_scene(scene))
        self._outside_count += sum(not item.is_in_image((scene.width, scene.height)) for item in scene.obstacles)
        if not self._is_still(scene):
            self._last_frame_index = scene.frame

    def count_skipped(self) -> Counter[str]:
        """Returns the number of boxes that were not checked, by reason."""
        counts = Counter({"boxes outside the image, which are unknown": self._outside_count})
        example_name = None
        for entry in self._entries:
            if entry in self._used_entries or not entry.obstacles:
                continue
            if self._last_frame_index is None or not entry.name.isdecimal():
                example_name = example_name or entry.name
                counts[f"boxes of images that were not read, such as {example_name}"] += len(entry.obstacles)
            elif int(entry.name) > self._last_frame_index:
                counts[f"boxes past the last frame read, which is {self._last_frame_index}"] += len(entry.obstacles)
        return +counts

    def _is_still(self, scene: Scene) -> bool:
        # The pages of a TIFF have no time either, but are addressed by frame index.
        return scene.time is None and not self._is_indexed_by_frame

    def _match_scene(self, scene: Scene) -> list[_ImageEntry]:
        if self._is_still(scene):
            return self._match_still(Path(scene.source or ""))
        return self._require_one_image(self._entries_by_name.get(str(scene.frame), []), f"frame {scene.frame}")

    def _match_still(self, still: Path) -> list[_ImageEntry]:
        """Returns the entries whose directories agree best with those of `still`."""
        names = dict.fromkeys(map(_normalize_id, (still.name, still.stem)))
        path = Path(os.path.abspath(still))  # noqa: PTH100
        ranks = {}
        for entry in (entry for name in names for entry in self._entries_by_name.get(name, [])):
            directories = entry.parts[:-1]
            common_count = max(_count_common_suffix(directories, item.parent.parts) for item in (path, path.resolve()))
            is_suffix = common_count == len(directories)
            # A dataset may have been moved, so other directories exclude an entry only if its own image exists.
            if is_suffix or not self._names_other_image(entry, path):
                ranks[entry] = (common_count, is_suffix)
        best_rank = max(ranks.values(), default=None)
        return self._require_one_image([entry for entry, rank in ranks.items() if rank == best_rank], str(still))

    def _names_other_image(self, entry: _ImageEntry, still: Path) -> bool:
        roots = (self.file.parent, Path.cwd(), *still.parents)
        candidates = (root.joinpath(*entry.parts[:-1], still.name) for root in roots)
        files = [file for file in candidates if os.path.isfile(file)]  # noqa: PTH113
        return bool(files) and not (still.is_file() and any(filecmp.cmp(file, still, shallow=False) for file in files))

    def _require_one_image(self, entries: list[_ImageEntry], input_name: str) -> list[_ImageEntry]:
        """A results file may name one image both by file name and by stem."""
        image_count = len(entries) if self._lists_images else len({entry.parts[:-1] for entry in entries})
        if image_count > 1:
            raise InputError(
                f"{input_name}: matches {len(entries)} images in {self.file}, such as {entries[0].name} and "
                f"{entries[1].name}; name each image by its path in that file"
            )
        return entries

    def _validate_box_format(self, entry: _ImageEntry, size: Size) -> None:
        """Rejects a file whose boxes fit the image only when they are read as left, top, right, bottom."""
        limit = np.multiply(size, 1 + MAX_OVERFLOW_FRACTION)
        fits_as_corners = self._corner_extent is not None and (self._corner_extent <= limit).all()
        if fits_as_corners and any((obstacle.box[2:] > limit).any() for obstacle in entry.obstacles):
            raise InputError(
                f"{self.file}: a bbox of image {entry.name} fits {size[0]}×{size[1]} pixels only as left, top, right, "
                "bottom; COCO's bbox is left, top, width, height"
            )

    def _build_obstacles(self, entry: _ImageEntry, scene: Scene) -> list[Obstacle]:
        with translate_read_errors(self.file, f"a segmentation of image {entry.name}"):
            outlines = list(map(extract_outline, entry.segmentations))
        obstacles = [replace(obstacle, outline=outline) for obstacle, outline in zip(entry.obstacles, outlines)]
        size = (scene.width, scene.height)
        if entry.size is None:
            return obstacles
        if not have_same_aspect_ratio(entry.size, size):
            # Stretching, padding, cropping and rotation each need another transform, and the file does not state one.
            raise InputError(
                f"{scene.source}: it is {scene.width}×{scene.height}, but its boxes in {self.file} are for "
                f"{entry.size[0]}×{entry.size[1]}, which is another aspect ratio; give boxes for the unmodified image"
            )
        return [obstacle.transform(make_rescaler(entry.size, size)) for obstacle in obstacles]


def _parse_images(images: list[dict[str, Any]]) -> dict[str, _ImageEntry]:
    entries_by_id: dict[str, _ImageEntry] = {}
    for image in images:
        entry = _ImageEntry(_normalize_id(image["file_name"]), _parse_size(image))
        first_entry = entries_by_id.setdefault(_normalize_id(image["id"]), entry)
        if first_entry.name != entry.name:
            raise ValueError(f"{first_entry.name} and {entry.name} have the same id, {image['id']}")
    return entries_by_id


def _parse_size(image: dict[str, Any]) -> Size | None:
    if not image.get("width") or not image.get("height"):
        return None
    size = (int(image["width"]), int(image["height"]))
    if min(size) < 1:
        raise ValueError(f"{image['file_name']} has the size {size[0]}×{size[1]}")
    return size


def _parse_obstacle(annotation: dict[str, Any], labels: dict[str, str]) -> Obstacle:
    x, y, width, height = bbox = [float(value) for value in annotation["bbox"]]
    if not (abs(x) + abs(y) < 1e7 and 0 <= width < 1e7 and 0 <= height < 1e7):
        raise ValueError("bbox must be left, top, width, height")
    if width and height and max(map(abs, bbox)) <= MAX_NORMALIZED_VALUE:
        # It cannot be converted: normalized boxes come as corner and size, center and size, or two corners.
        raise ValueError(f"bbox {bbox} is normalized from 0 to 1; give left, top, width, height in pixels")
    # COCO has pixel corners on integers, and railpath pixel centers.
    obstacle = Obstacle(np.array([x, y, x + width, y + height]) - 0.5)
    if annotation.get("category_id") is not None:
        category_id = _normalize_id(annotation["category_id"])
        obstacle.label = labels.get(category_id, category_id)
    if annotation.get("score") is not None:
        obstacle.score = float(annotation["score"])
        if not math.isfinite(obstacle.score):
            raise ValueError("score must be a number")
    if annotation.get("track_id") is not None:
        obstacle.id = int(annotation["track_id"])
    return obstacle


def _compute_corner_extent(entries: list[_ImageEntry]) -> np.ndarray | None:
    """Returns the largest width and height, if every `bbox` is also valid as left, top, right, bottom."""
    boxes = np.reshape([obstacle.box for entry in entries for obstacle in entry.obstacles], (-1, 4))
    sizes = boxes[:, 2:] - boxes[:, :2]
    return sizes.max(axis=0, initial=0) if (sizes > boxes[:, :2]).all() else None


def _count_common_suffix(parts: tuple[str, ...], other_parts: tuple[str, ...]) -> int:
    is_equal = [part == _normalize_name(other_part) for part, other_part in zip(reversed(parts), reversed(other_parts))]
    return [*is_equal, False].index(False)


def _normalize_id(value: object) -> str:
    # A data frame that was saved as JSON has 12.0 for 12.
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return str(int(text)) if text.isdecimal() else _normalize_name(text)


def _normalize_name(name: str) -> str:
    # macOS stores accented letters decomposed.
    return unicodedata.normalize("NFC", name.strip())
