"""Combines a flight's keyframes into one ground image, so that a track in many frames is mapped once."""

import math

import cv2
import numpy as np
import shapely

from railpath.errors import InputError
from railpath.geospatial.flight.feature_matching import MapTransform
from railpath.geospatial.flight.georeferencing import georeference_keyframes
from railpath.geospatial.flight.keyframes import Keyframe
from railpath.geospatial.flight.pitch_estimation import assign_pitches
from railpath.geospatial.imagery import GAUGE_PX, Grid, check_resolution, to_polygon
from railpath.io.gis.plane import Plane, group_nearby_shapes
from railpath.io.sources.frames import create_still_frame
from railpath.structures.arrays import Array, Image, Mask, Points, to_pairs
from railpath.structures.graph import TrackGraph
from railpath.structures.pixel_grid import rescale_points, to_fixed_point

MIN_DEPRESSION_DEG = 20.0
"""Rays closer to the horizon are excluded: a small height error would displace their ground points by metres."""
MAX_GAUGE_RATIO = 1.25
OVERSAMPLING = 1.3


class Mosaic:
    def __init__(self, keyframes: list[Keyframe], gauge_m: float) -> None:
        degrees = np.array([keyframe.pose.degrees for keyframe in keyframes])
        self.keyframes = keyframes
        self.plane = Plane.from_degrees(degrees)
        georeference = georeference_keyframes(keyframes, self.plane.to_metres(degrees), gauge_m)
        self.transforms = georeference.transforms
        self.gauge_ratio = georeference.gauge_ratio
        self.accuracy_m: float | None = georeference.accuracy_m
        self.version = str(self.transforms)
        frames = list(zip(keyframes, self.transforms))
        self.outlines = shapely.STRtree([to_polygon(_compute_footprint_m(*frame)) for frame in frames])
        check_resolution(keyframes[0].source, min(_compute_metres_per_px(*frame) for frame in frames), gauge_m)

    def read(self, grid: Grid) -> tuple[Image, Mask]:
        """Takes each pixel from the frame whose camera is nearest to it."""
        image = np.zeros((*grid.size[::-1], 3), np.uint8)
        nearest_m = np.full(grid.size[::-1], np.inf, np.float32)
        for index in sorted(self.outlines.query(grid.outline, "intersects")):
            if overlap := grid.compute_overlap(self.outlines.geometries[index]):
                region, subgrid = overlap
                warped, distances_m = _warp_keyframe(self.keyframes[index], self.transforms[index], subgrid)
                cv2.copyTo(warped, (distances_m < nearest_m[region]).view(np.uint8), image[region])
                np.minimum(nearest_m[region], distances_m, out=nearest_m[region])
        return image, np.isfinite(nearest_m)

    def check_scale(self, graph: TrackGraph) -> None:
        """Raises InputError if the gauge is off by over MAX_GAUGE_RATIO both in the frames and in `graph`.

        The frames alone are insufficient: at an unknown scale, a row of wagons can be detected as a wide track.
        """
        gauges_px = np.concatenate([np.zeros(0), *(edge.line.gauge_px for edge in graph.edges)])
        mapped_ratio = np.median(gauges_px) / GAUGE_PX if len(gauges_px) else self.gauge_ratio
        if abs(np.log([self.gauge_ratio, mapped_ratio])).min() > np.log(MAX_GAUGE_RATIO):
            raise InputError(
                f"{self.keyframes[0].source}: the images and the telemetry do not match, or --gauge is wrong;"
                f" at the scale of the drone's motion, the gauge is {self.gauge_ratio:.1f} times the given one"
            )


def build_mosaics(keyframes: list[Keyframe], gauge_m: float) -> list[Mosaic]:
    """Returns one mosaic for each spatial cluster of the keyframes that point at the ground."""
    assign_pitches(keyframes)
    downward = [frame for frame in keyframes if MIN_DEPRESSION_DEG < frame.pitch_deg < 180 - MIN_DEPRESSION_DEG]
    if not downward:
        raise InputError(
            f"{keyframes[0].source}: the camera points at the horizon;"
            f" a map needs it at least {MIN_DEPRESSION_DEG:g}° down"
        )
    groups = group_nearby_shapes([shapely.Point(keyframe.pose.degrees) for keyframe in downward])
    return [Mosaic([downward[index] for index in group], gauge_m) for group in groups]


def _compute_usable_corners(keyframe: Keyframe) -> Array:
    """The corners of the image rows that are at least MIN_DEPRESSION_DEG below the horizon, forward and backward."""
    lens = keyframe.lens
    limits_deg = np.clip(np.array([MIN_DEPRESSION_DEG, 180 - MIN_DEPRESSION_DEG]) - keyframe.pitch_deg, -89, 89)
    top, bottom = np.clip(lens.center_px[1] + lens.focal_px[1] * np.tan(np.radians(limits_deg)), 0, lens.size[1] - 1)
    right = lens.size[0] - 1
    return np.array([(0, top), (right, top), (right, bottom), (0, bottom)], float)


def _compute_footprint_m(keyframe: Keyframe, transform: MapTransform) -> Points:
    return transform.apply(keyframe.project_to_ground(_compute_usable_corners(keyframe)))


def _compute_metres_per_px(keyframe: Keyframe, transform: MapTransform) -> float:
    """Along the image's center row."""
    return abs(transform.scale) / math.sin(math.radians(keyframe.pitch_deg)) / keyframe.lens.focal_px[0]


def _warp_keyframe(keyframe: Keyframe, transform: MapTransform, grid: Grid) -> tuple[Image, np.ndarray]:
    """Returns the frame on `grid`, and each pixel's distance from the camera, which is inf outside the footprint."""
    frame = create_still_frame(keyframe.image_file)
    # Downsampled by averaging first, since the warp would alias the rails.
    target_width_px = keyframe.lens.size[0] * _compute_metres_per_px(keyframe, transform) / grid.metres_per_px
    scale = min(OVERSAMPLING * target_width_px / frame.size[0], 1)
    size = (math.ceil(frame.size[0] * scale), math.ceil(frame.size[1] * scale))
    corners = rescale_points(_compute_usable_corners(keyframe), keyframe.lens.size, size)
    footprint = to_pairs(grid.to_pixels(_compute_footprint_m(keyframe, transform)))
    homography = cv2.getPerspectiveTransform(corners.astype("f"), footprint.astype("f"))
    warped = cv2.warpPerspective(frame.get_image(size), homography, grid.size, borderMode=cv2.BORDER_REPLICATE)
    mask = np.zeros(grid.size[::-1], np.uint8)
    cv2.fillConvexPoly(mask, to_fixed_point(footprint), 1, shift=4)
    rows, columns = np.ogrid[: grid.size[1], : grid.size[0]]
    horizontal_m = abs(grid.to_metres(columns + 1j * rows) - transform.position_m)
    return warped, np.where(mask, np.hypot(horizontal_m, abs(transform.scale)), np.inf).astype(np.float32)
