"""What railpath finds in one frame. Results and labels share these types and their record."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from railpath.bindings import get_implementation
from railpath.structures.arrays import Array, Image, Mask
from railpath.structures.obstacle import Obstacle, WarningLevel
from railpath.structures.pixel_grid import fill_between_rails, make_rescaler

View = Literal["cab", "overhead"]
VIEWS: tuple[View, ...] = ("cab", "overhead")
Side = Literal["left", "right"]
CameraState = Literal["ok", "frozen", "blocked"]
RECORD_VERSION = 1
WARNING_KEYS = ("warning", "nearest_m", "clear_m", "clear_row", "speed_m_s", "stopping_m", "camera_state")
NULLABLE_WARNING_KEYS = ("clear_m", "speed_m_s")
"""A record whose route was checked has these even if they are unknown."""


@dataclass(eq=False)
class Rails:
    """The centers of two rail heads, from near to far. Points with one index face each other."""

    left: Array
    right: Array
    score: float = 1.0
    id: int = 0
    """Holds from frame to frame in a smoothed video."""
    carried: bool = field(default=False, kw_only=True)
    """Not seen in this frame of a video, but carried over from one at most half a second before."""
    seen: Mask | None = field(default=None, kw_only=True)
    """For each point, false where the line is inferred, as under cover. Labels may not say."""
    ground_m: Array | None = field(default=None, kw_only=True)
    """With a camera, (N, 3) for the center: forward, left and up, from rail-head height below the camera."""

    @property
    def center(self) -> Array:
        return (self.left + self.right) / 2

    def mask(self, width: int, height: int) -> np.ndarray:
        """The area between the rails, as a boolean (height, width) array."""
        canvas = np.zeros((height, width), np.uint8)
        fill_between_rails(canvas, self.left, self.right)
        return canvas.view(bool)

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"id": self.id, "score": round(float(self.score), 3)}
        if self.carried:
            record["carried"] = True
        record["left"] = self.left.round(2).tolist()
        record["right"] = self.right.round(2).tolist()
        record["center"] = self.center.round(2).tolist()
        if self.seen is not None:
            record["seen"] = self.seen.tolist()
        if self.ground_m is not None:
            record["ground_m"] = self.ground_m.round(3).tolist()
        return record


@dataclass(eq=False)
class Track(Rails):
    """One track in view."""


@dataclass(eq=False)
class Path(Rails):
    """One route that the train could take, whole, from the train onward."""

    set: bool = field(default=False, kw_only=True)
    """True on the one route whose switches are all read as set for it."""
    sight_m: float | None = field(default=None, kw_only=True)
    """With a camera, how far the route is seen."""
    radius_m: float | None = field(default=None, kw_only=True)
    """With a camera, the tightest curve, positive to the left; None if the route is straight."""

    def to_dict(self) -> dict[str, Any]:
        record = super().to_dict() | {"set": self.set}
        if self.sight_m is not None:
            record["sight_m"] = round(self.sight_m, 1)
            record["radius_m"] = None if self.radius_m is None else round(self.radius_m, 1)
        return record


@dataclass(eq=False)
class Switch:
    """A facing switch: the point where routes part, and their indices in `Scene.paths`."""

    point: Array
    paths: list[int]
    id: int = 0
    set: Side | None = None
    """Which way the blades lead; None where they cannot be read."""
    evidence: float = field(default=0.0, kw_only=True)
    """The log odds that they lead right rather than left. It is not in the record."""

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id, "point": self.point.round(2).tolist(), "paths": self.paths, "set": self.set}


@dataclass(eq=False)
class Junction:
    """A switch, facing or trailing, or a crossing, with the ids of the tracks that meet there."""

    kind: Literal["switch", "crossing"]
    point: Array
    tracks: list[int]

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, "point": self.point.round(2).tolist(), "tracks": self.tracks}


@dataclass(eq=False)
class Scene:
    """Tracks, routes and switches, in pixels of the image as a viewer shows it."""

    view: View
    width: int
    height: int
    tracks: list[Track] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    switches: list[Switch] = field(default_factory=list)
    source: str | None = None
    frame: int = 0
    time: float | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    """Further keys of the record, such as a label's `groups`."""
    obstacles: list[Obstacle] = field(default_factory=list)
    junctions: list[Junction] = field(default_factory=list)
    warning: WarningLevel | None = None
    """Where obstacles were checked, what they mean for the train."""
    read_image: Callable[[], Image] | None = field(default=None, repr=False)
    nearest_m: float | None = None
    """The distance of the nearest obstacle that the warning is about, where the lens is known."""
    camera: Any = field(default=None, repr=False)
    """The `Camera` that measured this scene. It is not part of the record."""
    found_mount: Any = field(default=None, repr=False)
    """The `Mount` that the rails imply, where that camera has no mount."""
    bundle: Any = field(default=None, repr=False)
    """The `ModelBundle` that produced this scene. It is not part of the record."""
    is_live: bool = field(default=False, repr=False)
    """Whether it came from a camera or a stream, whose next frame does not wait. It is not part of the record."""
    clear_m: float | None = None
    """How far the route was checked and found free, where the lens is known."""
    clear_row: float | None = None
    """The image row at which that part of the route ends."""
    speed_m_s: float | None = None
    """The vehicle's own: given, or else measured from the video."""
    stopping_m: float | None = None
    """The distance to stop from that speed, with reaction time, where a deceleration is given."""
    camera_state: CameraState | None = None
    """With a warning, where the scene had its image."""

    @property
    def image(self) -> Image | None:
        """The frame as an RGB array, for scenes from `Detector.stream` or a tracker. It is converted when asked for."""
        return self.read_image() if self.read_image else None

    def __getstate__(self) -> dict[str, Any]:
        # A decoder's frame cannot be sent to another process.
        return vars(self) | {"read_image": None}

    def resized(self, width: int, height: int) -> Self:
        """The same scene in an image that is resized to `width` by `height` pixels."""
        move = make_rescaler((self.width, self.height), (width, height))
        return replace(
            self,
            width=width,
            height=height,
            clear_row=None if self.clear_row is None else float(move(np.array([0, self.clear_row]))[1]),
            tracks=[replace(track, left=move(track.left), right=move(track.right)) for track in self.tracks],
            paths=[replace(path, left=move(path.left), right=move(path.right)) for path in self.paths],
            obstacles=[obstacle.transform(move) for obstacle in self.obstacles],
            switches=[replace(switch, point=move(switch.point)) for switch in self.switches],
            junctions=[replace(junction, point=move(junction.point)) for junction in self.junctions],
        )

    def draw(self, image: Any) -> Image:
        """A copy of `image` (an RGB array, a PIL image or a file), as an RGB array, with this scene drawn on it."""
        return get_implementation("Scene.draw")(self, image)

    def to_dict(self) -> dict[str, Any]:
        """The scene's record, which JSON can hold."""
        record = {
            "version": RECORD_VERSION,
            "source": self.source,
            "frame": self.frame,
            "time": self.time,
            "width": self.width,
            "height": self.height,
            "view": self.view,
            "tracks": [track.to_dict() for track in self.tracks],
            "paths": [path.to_dict() for path in self.paths],
            "switches": [switch.to_dict() for switch in self.switches],
            "junctions": [junction.to_dict() for junction in self.junctions],
        }
        record |= self.extra
        if self.obstacles:
            record["obstacles"] = [obstacle.to_dict() for obstacle in self.obstacles]
        for key in WARNING_KEYS:
            if getattr(self, key) is not None or (self.camera_state and key in NULLABLE_WARNING_KEYS):
                record[key] = getattr(self, key)
        return record

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        """The scene of a `record`. Raises KeyError, TypeError or ValueError where the record is malformed."""
        rest = dict(record)
        if (version := rest.pop("version", RECORD_VERSION)) != RECORD_VERSION:
            raise ValueError(f"record version {version!r} is not {RECORD_VERSION}; a newer railpath may read it")
        if (view := rest.pop("view")) not in VIEWS:
            raise ValueError(f"view is {view!r}, not cab or overhead")
        width = int(rest.pop("width"))
        height = int(rest.pop("height"))
        if min(width, height) < 1:
            raise ValueError(f"the size is {width}×{height}")
        for obstacle in rest.get("obstacles", []):
            # Release 0.4.0 stored the corridor's width on each obstacle.
            if "half_width_gauges" in obstacle:
                rest.setdefault("half_width_gauges", obstacle["half_width_gauges"])
        paths = [_parse_path(item, index) for index, item in enumerate(rest.pop("paths", []))]
        return cls(
            view,
            width,
            height,
            tracks=[Track(**_parse_rails(item, index)) for index, item in enumerate(rest.pop("tracks", []))],
            paths=paths,
            switches=[_parse_switch(item, index, len(paths)) for index, item in enumerate(rest.pop("switches", []))],
            junctions=[_parse_junction(item) for item in rest.pop("junctions", [])],
            obstacles=[Obstacle.from_dict(item) for item in rest.pop("obstacles", [])],
            **{key: rest.pop(key, None) for key in WARNING_KEYS},
            source=rest.pop("source", None),
            frame=rest.pop("frame", 0),
            time=rest.pop("time", None),
            extra=rest,
        )


def _parse_rails(item: dict[str, Any], index: int) -> dict[str, Any]:
    left = np.array(item["left"], float)
    right = np.array(item["right"], float)
    if left.shape != right.shape or left.shape[1:] != (2,) or len(left) < 2 or not (abs(left) + abs(right) < 1e8).all():
        raise ValueError("left and right must be equally long lists of two or more [x, y]")
    score = float(item.get("score", 1.0))
    if not np.isfinite(score):
        raise ValueError(f"a score is {score}, not a finite number")
    return {
        "left": left,
        "right": right,
        "score": score,
        "id": int(item.get("id", index)),
        "carried": bool(item.get("carried")),
        "seen": _parse_point_values(item, "seen", bool, len(left)),
        "ground_m": _parse_point_values(item, "ground_m", float, len(left)),
    }


def _parse_point_values(item: dict[str, Any], key: str, kind: type, count: int) -> np.ndarray | None:
    if item.get(key) is None:
        return None
    if len(item[key]) != count:
        raise ValueError(f"{key} has {len(item[key])} entries, but the line has {count} points")
    return np.array(item[key], kind)


def _parse_path(item: dict[str, Any], index: int) -> Path:
    rails = _parse_rails(item, index)
    return Path(**rails, set=bool(item.get("set")), sight_m=item.get("sight_m"), radius_m=item.get("radius_m"))


def _parse_switch(item: dict[str, Any], index: int, path_count: int) -> Switch:
    if (side := item.get("set")) not in ("left", "right", None):
        raise ValueError(f"a switch is set to {side!r}, not left or right")
    paths = list(item["paths"])
    if any(path not in range(path_count) for path in paths):
        raise ValueError(f"a switch names the paths {paths}, but there are {path_count}, counted from 0")
    return Switch(np.array(item["point"], float).reshape(2), paths, int(item.get("id", index)), side)


def _parse_junction(item: dict[str, Any]) -> Junction:
    if item["kind"] not in ("switch", "crossing"):
        raise ValueError(f"a junction's kind is {item['kind']!r}, not switch or crossing")
    return Junction(item["kind"], np.array(item["point"], float).reshape(2), list(item["tracks"]))
