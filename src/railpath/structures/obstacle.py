"""An object or an obstruction, and its clearance to each route."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from railpath.structures.arrays import Array, Size

Status = Literal["fouls", "near", "unknown", "clear"]
"""From the most urgent to the least."""
OBSTRUCTION_LABEL = "obstruction"
"""Of an obstacle that the obstruction network found, with no class."""
WarningLevel = Literal["stop", "caution", "none", "unknown"]


@dataclass(frozen=True)
class Clearance:
    """The position of an object relative to one route."""

    status: Status
    offset_m: float | None = None
    """From the centerline to the footprint's nearer side, positive to the right; 0 if it is on the centerline."""
    distance_m: float | None = None


def select_most_urgent(clearances: list[Clearance]) -> Clearance:
    """Unknown if there is none."""
    return min(clearances, key=lambda clearance: get_args(Status).index(clearance.status), default=Clearance("unknown"))


@dataclass(eq=False)
class Obstacle:
    """An object in the image. `paths` is empty until it has been checked against the routes."""

    box: Array
    """Left, top, right, bottom."""
    paths: list[Clearance] = field(default_factory=list)
    """One for each of `Scene.paths`."""
    label: str | None = None
    score: float | None = None
    id: int | None = None
    """Holds from frame to frame."""
    status_on_route: Status | None = None
    """The status on the set route or, where none is known to be set, the most urgent."""
    lower_edge: Array | None = field(default=None, repr=False)
    """Pixels along the bottom of its mask, until it has been checked."""

    outline: Array | None = field(default=None, repr=False)
    """An (N, 2) polygon around it, where it was labelled with a mask."""
    time_to_collision_s: float | None = None
    """Where it fouls a route, and its distance and the vehicle's speed are known."""

    @property
    def status(self) -> Status:
        """The most urgent over all routes; unknown where there is no route."""
        return select_most_urgent(self.paths).status

    @property
    def distance_m(self) -> float | None:
        """How far ahead it stands, where the lens is known."""
        return select_most_urgent(self.paths).distance_m

    def is_in_image(self, size: Size) -> bool:
        """Whether any part of the box lies in an image of this width and height."""
        return bool((self.box[2:] > -0.5).all() and (self.box[:2] < np.subtract(size, 0.5)).all())

    def transform(self, move: Callable[[Array], Array]) -> Self:
        """Returns a copy in which `move` is applied to the box's corners and to the outline."""
        outline = None if self.outline is None else move(self.outline)
        return replace(self, box=move(self.box.reshape(2, 2)).ravel(), outline=outline)

    def to_dict(self) -> dict[str, Any]:
        record = {
            "id": self.id,
            "label": self.label,
            "score": None if self.score is None else round(self.score, 3),
            "box": self.box.round(2).tolist(),
            "outline": None if self.outline is None else self.outline.round(2).tolist(),
            "status": self.status,
            "status_on_route": self.status_on_route,
            "time_to_collision_s": self.time_to_collision_s,
            "paths": [asdict(path) for path in self.paths],
        }
        return {key: value for key, value in record.items() if value is not None}

    @classmethod
    def from_dict(cls, record: dict[str, Any]) -> Self:
        return cls(
            np.array(record["box"], float),
            [Clearance(path["status"], path.get("offset_m"), path.get("distance_m")) for path in record["paths"]],
            label=record.get("label"),
            score=record.get("score"),
            id=record.get("id"),
            status_on_route=record.get("status_on_route"),
            outline=np.array(record["outline"], float).reshape(-1, 2) if record.get("outline") else None,
            time_to_collision_s=record.get("time_to_collision_s"),
        )
