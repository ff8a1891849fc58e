"""Where an object stands, and its clearance to one route.

An object stands on its box's bottom edge. But a long vehicle's box also spans its far end, which perspective draws
toward the route, so the box's inner corner lies on ground where the vehicle is not.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from railpath.applications.warning.corridor import Corridor, LevelView
from railpath.structures.arrays import Array
from railpath.structures.obstacle import Clearance, Obstacle, Status

NEAR_M = 1.0
MAX_UNCERTAINTY_M = 5.0
"""Where the uncertainty of a route exceeds this, nothing is said to foul it."""
BORDER_MARGIN_FRACTION = 0.006
"""A box this near to the image's border, as a fraction of its height, is truncated by it."""
MIN_VEHICLE_HEIGHT_M = 2.6
"""An object without a name that is this tall is taken for a long vehicle."""
MAX_UPRIGHT_WIDTH_M = 1.5
"""An object narrower than this stands under all of its box, though its mask may touch the ground at one foot."""
MIN_CROSSING_EXCESS_M = 3.0
MIN_CROSSING_ASPECT_RATIO = 2.0
"""A tram stands across the route if its box is this elongated, and that much wider than one along it could be."""


class Body(NamedTuple):
    width_m: float
    max_length_m: float
    across_m: float
    """A box this wide may show the vehicle standing across the route."""


TRAIN = Body(2.65, 400, math.inf)
TRAM = TRAIN._replace(max_length_m=45)
LARGE_VEHICLE = Body(2.55, 18, 6)
BODIES = {
    "car": Body(1.9, 5, 2.8),
    "van": Body(2.1, 6, 3.5),
    "truck": Body(2.55, 18, 4),
    "bus": LARGE_VEHICLE,
    "tram": TRAM,
    "train": TRAIN,
}
UNNAMED_VEHICLE = LARGE_VEHICLE._replace(max_length_m=TRAIN.max_length_m)


@dataclass(frozen=True)
class Footprint:
    """An object's box in the level view."""

    columns: Array
    """Of its left and right sides."""
    row: float
    height: float
    lower_edge: Array | None
    label: str | None
    is_truncated_below: bool
    is_truncated_aside: bool

    @classmethod
    def from_obstacle(cls, obstacle: Obstacle, view: LevelView) -> Self:
        width, height = view.camera.lens.size
        left, top, right, bottom = obstacle.box.clip(-0.5, np.array([width, height, width, height]) - 0.5)
        center_x = (left + right) / 2
        corners = view(np.array([[left, bottom], [right, bottom], [center_x, bottom], [center_x, top]]))
        edge_px = BORDER_MARGIN_FRACTION * height
        return cls(
            columns=np.sort(corners[:2, 0]),
            row=float(corners[2, 1]),
            height=float(corners[2, 1] - corners[3, 1]),
            lower_edge=None if obstacle.lower_edge is None else view(obstacle.lower_edge),
            label=obstacle.label,
            is_truncated_below=not view.camera.is_visible(np.array([[center_x, bottom + edge_px]]))[0],
            is_truncated_aside=left < edge_px or right > width - 1 - edge_px,
        )

    def compute_clearance(self, corridor: Corridor, half_width_m: float) -> Clearance:
        distance_m = float(corridor.compute_distance_m(self.row))
        if math.isinf(distance_m):
            return Clearance("unknown")
        sides_m = corridor.compute_offsets_m(self.columns, np.full(2, self.row))
        side = 1 if sides_m.sum() > 0 else -1
        box_gap_m = max(float((side * sides_m).min()), 0)
        min_gap_m, max_gap_m = self._compute_gap_range_m(corridor, side, side * sides_m)
        uncertainty_m = corridor.compute_uncertainty_m(self.row)
        # A truncated object stands nearer than it seems, and so nearer to the route.
        guaranteed_gap_m = (min_gap_m / 2 if self.is_truncated_below else min_gap_m) - uncertainty_m

        if self.row >= corridor.end_row:
            fouls = max_gap_m <= half_width_m
        else:
            # Past the route's end the corridor narrows with the uncertainty, down to the rails themselves.
            narrowed_m = max(half_width_m - uncertainty_m / 2, min(corridor.gauge_m / 2, half_width_m))
            fouls = max_gap_m <= narrowed_m and uncertainty_m <= MAX_UNCERTAINTY_M

        is_uncertain = min_gap_m <= half_width_m or guaranteed_gap_m <= min(half_width_m, min_gap_m - NEAR_M)
        # Uncertainty may use up half of the margin that sets clear apart from near.
        has_margin = min_gap_m > half_width_m + NEAR_M and guaranteed_gap_m > half_width_m + NEAR_M / 2

        status: Status
        if fouls:
            status = "fouls"
        elif is_uncertain or corridor.may_curve_into(float(self.columns.mean()), self.row):
            return Clearance("unknown")
        elif self.is_truncated_below or box_gap_m <= half_width_m or not has_margin:
            status = "near"
        else:
            status = "clear"
        return Clearance(status, round(side * min_gap_m, 2) + 0.0, round(distance_m, 1))

    def _compute_gap_range_m(self, corridor: Corridor, side: int, outward_m: Array) -> tuple[float, float]:
        """Returns the minimum and maximum gap between the centerline and the object."""
        box_gap_m = max(float(outward_m.min()), 0)
        width_m = float(np.ptp(outward_m))
        if self.row < corridor.end_row or width_m < MAX_UPRIGHT_WIDTH_M:
            return box_gap_m, box_gap_m
        if self.lower_edge is not None:
            columns, rows = self.lower_edge[self.lower_edge[:, 1] >= corridor.end_row].T
            gaps_m = side * corridor.compute_offsets_m(columns, rows)
            gap_m = max(float(gaps_m.min()), 0) if len(gaps_m) else box_gap_m
            return gap_m, gap_m
        body = self._select_body(self.height * float(corridor.compute_distance_m(self.row)))
        if not body or width_m >= body.across_m:
            return box_gap_m, box_gap_m
        far_end_m = max(self._compute_far_end_gap_m(corridor, side, body), box_gap_m)
        near_end_m = max(float(outward_m.max()) - body.width_m, box_gap_m)
        is_side_on = np.ptp(self.columns) > MIN_CROSSING_ASPECT_RATIO * self.height
        if body is TRAM and is_side_on and near_end_m > far_end_m + MIN_CROSSING_EXCESS_M:
            return box_gap_m, box_gap_m
        if body is TRAM:
            # Distances far ahead are too uncertain to rule out a track alongside by a tram's length alone.
            far_end_m = max(self._compute_far_end_gap_m(corridor, side, TRAIN), box_gap_m)
        if not self.is_truncated_aside:
            gap_m = min(near_end_m, far_end_m)
            return gap_m, gap_m
        # Its width cannot be seen, so a road vehicle may as well be entering from the side.
        min_gap_m = far_end_m if body in (TRAIN, TRAM) else box_gap_m
        return min_gap_m, far_end_m

    def _compute_far_end_gap_m(self, corridor: Corridor, side: int, body: Body) -> float:
        """Returns the maximum gap from the route to the inner side, if it marks the far end of such a body."""
        rows = np.linspace(self.row, max(corridor.end_row, self.row - self.height), 40)
        distances_m = corridor.compute_distance_m(rows)
        rows = rows[distances_m <= distances_m[0] + body.max_length_m]
        return float((side * corridor.compute_offsets_m(self.columns[0 if side > 0 else 1], rows)).max())

    def _select_body(self, height_m: float) -> Body | None:
        if self.label is None or self.label.isdecimal():
            return UNNAMED_VEHICLE if height_m >= MIN_VEHICLE_HEIGHT_M else None
        return BODIES.get(self.label.lower())
