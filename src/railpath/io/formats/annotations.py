"""Format-independent annotations: labelled shapes on an image, before they are interpreted as tracks."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from railpath.errors import InputError
from railpath.geometry.outlines import are_side_by_side, find_outlines, remove_looped_components
from railpath.io.formats.image_search import ImageSearch, resolve_named_path
from railpath.io.sources.images import read_image_size
from railpath.io.sources.pixel_values import MAX_PIXELS
from railpath.structures.arrays import Array
from railpath.structures.scene import Scene

MAX_LABEL_FILE_BYTES = 200_000_000
MAX_TEXT_FILE_BYTES = 40_000_000
"""For a text file that annotates one image."""
MAX_POINT_COUNT = 50_000
MAX_SHAPE_COUNT = 500
_SEMICOLON_AS_COMMA = bytes.maketrans(b";", b",")

# The classes that railpath writes.
RAIL_LABEL = "rail"
ROUTE_RAIL_LABEL = "route rail"
SWITCHES = {None: "switch", "left": "switch-left", "right": "switch-right"}
JUNCTIONS = {"switch": "junction", "crossing": "track crossing"}
PRESERVED_KEYS: tuple[str, ...] = ("score", "id", "carried", "seen", "set", "index")
"""The keys of a track or path that its shapes store. Metric keys would be invalid after an edit."""

Skipped = Counter[str]
"""The number of skipped items, by reason."""
Kind = Literal["line", "polygon", "point", "box", "other"]


@dataclass
class Shape:
    label: str
    kind: Kind
    """A box has two opposite corners. An `other` shape has no points, and records only that it exists."""
    parts: list[Array]
    """A polygon may have several parts."""
    group: str | None = None
    """Two rails with the same group form one track."""
    attributes: dict[str, Any] = field(default_factory=dict)
    """`ego` and `side` if the format has them; record keys in files that railpath wrote."""
    is_traced: bool = False
    """True for the contour of a mask component, which may include several rails or tracks."""


@dataclass(frozen=True)
class ImageReference:
    """An image's path as the label file states it, and as the search resolved it."""

    named_path: Path
    found_path: Path | None = None

    @property
    def path(self) -> Path:
        return self.found_path or self.named_path

    @property
    def is_at_named_path(self) -> bool:
        return self.found_path is not None and self.found_path.parent.resolve() == self.named_path.parent.resolve()


def resolve_image_size(reference: ImageReference, width: Any, height: Any) -> tuple[Any, Any]:
    """Returns the size that the labels state, or else reads it from the image file."""
    if width and height:
        return width, height
    if not reference.found_path:
        raise ValueError(f"the image's size is not stated, and {reference.named_path.name} is not found")
    return read_image_size(reference.found_path)


@dataclass
class AnnotationFile:
    reference: ImageReference
    width: int
    height: int
    shapes: list[Shape] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    """Keys of the record that shapes cannot hold, such as `view`, `time` and `groups`."""

    def __post_init__(self) -> None:
        self.width = round(float(self.width))
        self.height = round(float(self.height))
        if not 0 < min(self.width, self.height) <= max(self.width, self.height) < 100_000:
            raise ValueError(f"the image's size is {self.width}×{self.height}")
        if len(self.shapes) > MAX_SHAPE_COUNT:
            raise ValueError(f"more than the limit of {MAX_SHAPE_COUNT} shapes on one image")
        if not all(
            isinstance(attributes, dict)
            for attributes in (self.attributes, *(shape.attributes for shape in self.shapes))
        ):
            raise ValueError("what is kept under 'railpath' must be an object")


@dataclass
class Context:
    """The state that the readers of one label set share."""

    search: ImageSearch
    skipped: Skipped = field(default_factory=Skipped)
    errors: list[InputError] = field(default_factory=list)

    def find_image(self, file: Path, name: str, split: str = "") -> ImageReference:
        return ImageReference(resolve_named_path(file, name), self.search.find(file, name, split))

    @contextmanager
    def collect_errors(self, file: Path, location: str = "") -> Iterator[None]:
        """Appends a read error in the block to `errors`, with `file` and `location`, and does not propagate it."""
        try:
            with translate_read_errors(file, location):
                yield
        except InputError as error:
            self.errors.append(error)


def convert_mask_to_shapes(
    label: str, mask: np.ndarray, origin: tuple[int, int] = (0, 0), is_single_object: bool = True
) -> list[Shape]:
    """Converts the connected components of a mask to polygon shapes.

    Args:
        label: The class name.
        mask: True on the components.
        origin: The position of the mask's top left corner in the image.
        is_single_object: Whether the components form one shape, unless they are side by side.
    """
    mask, looped_count = remove_looped_components(mask)
    parts = [outline + origin for outline in find_outlines(mask)]
    shapes = [Shape(label, "other", []) for _ in range(looped_count or not parts)]
    if is_single_object and parts and not are_side_by_side(parts):
        return [*shapes, Shape(label, "polygon", parts, is_traced=True)]
    return shapes + [Shape(label, "polygon", [part], is_traced=True) for part in parts]


def check_mask_size(width: int, height: int) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"the mask's size is {width}×{height}")


def parse_points(values: Any) -> Array:
    """Returns an (N, 2) array from a list of pairs or a flat list."""
    if len(values) > 2 * MAX_POINT_COUNT:
        raise ValueError(f"a shape has more than the limit of {MAX_POINT_COUNT:,} points")
    array = np.array(values, float)
    is_flat_or_pairs = array.shape[1:] in ((), (2,))
    has_whole_pairs = array.size > 0 and array.size % 2 == 0
    if not (is_flat_or_pairs and has_whole_pairs and (abs(array) < 1e7).all()):
        raise ValueError("points must be pairs of numbers")
    return array.reshape(-1, 2)


@contextmanager
def translate_read_errors(file: Path, location: str = "") -> Iterator[None]:
    """Converts the exceptions that a malformed file causes to an InputError that names `file` and `location`."""
    prefix = f"{file}, {location}" if location else str(file)
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{prefix}: {error} is missing") from None
    except UnicodeDecodeError:
        raise InputError(f"{prefix}: not UTF-8 text; save it again as UTF-8") from None
    except json.JSONDecodeError as error:
        raise InputError(f"{prefix}: not valid JSON ({error})") from None
    except RecursionError:
        raise InputError(f"{prefix}: nested too deeply") from None
    except OSError as error:
        raise InputError(f"{prefix}: {error.strerror or error}") from None
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, SyntaxError) as error:
        raise InputError(f"{prefix}: {' '.join(str(error).split())}") from None


def read_bytes(file: Path, limit: int = MAX_LABEL_FILE_BYTES) -> bytes:
    with translate_read_errors(file):
        if file.stat().st_size > limit:
            raise ValueError(f"larger than the limit of {limit // 10**6} MB")
        data = file.read_bytes()
        # Parsing millions of points would take seconds and gigabytes, so their commas are counted first.
        if b"," * 2 * MAX_POINT_COUNT in data.translate(_SEMICOLON_AS_COMMA, b'0123456789.+-eE[]{}":xy \t\r\n'):
            raise ValueError(f"a shape has more than the limit of {MAX_POINT_COUNT:,} points")
        return data


def read_json(file: Path) -> Any:
    with translate_read_errors(file):
        return json.loads(read_bytes(file))


def sanitize_filename(name: str) -> str:
    """Replaces the non-printable characters, which XML and label tools do not support."""
    return "".join(character if character.isprintable() else "_" for character in name)


def convert_scene_to_shapes(scene: Scene) -> Iterator[Shape]:
    """Yields editable shapes that read back as the same scene."""
    lines = [(RAIL_LABEL, track.to_dict()) for track in scene.tracks]
    lines += [(ROUTE_RAIL_LABEL, path.to_dict() | {"index": index}) for index, path in enumerate(scene.paths)]
    for group, (label, record) in enumerate(lines, 1):
        attributes = {key: record[key] for key in PRESERVED_KEYS if key in record}
        for side in ("left", "right"):
            yield Shape(label, "line", [np.array(record[side])], str(group), attributes)
    for switch in scene.switches:
        attributes = {"id": switch.id, "paths": switch.paths, "set": switch.set}
        yield Shape(SWITCHES[switch.set], "point", [switch.point.round(2)[None]], attributes=attributes)
    for junction in scene.junctions:
        attributes = {"tracks": junction.tracks}
        yield Shape(JUNCTIONS[junction.kind], "point", [junction.point.round(2)[None]], attributes=attributes)


def get_scene_attributes(scene: Scene) -> dict[str, Any]:
    return {"view": scene.view, "frame": scene.frame, "time": scene.time, "partial": False} | scene.extra
