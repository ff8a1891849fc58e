"""Makes detection in a still equivariant to mirroring.

An image and its mirror images are all flipped to one canonical orientation, so the networks see the same input.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import cv2
import numpy as np

from railpath.io.sources.frames import Frame
from railpath.structures.arrays import Array, Image
from railpath.structures.maps import SIN_DOUBLE, Maps
from railpath.structures.scene import Scene, Track


class Flip(NamedTuple):
    horizontal: bool
    vertical: bool

    @classmethod
    def to_canonical(cls, image: Image) -> Self:
        """Returns the flip that moves the centroid of the image's green channel into the lower right quadrant."""
        moments = cv2.moments(cv2.extractChannel(image, 1))
        height, width = image.shape[:2]
        return cls(
            2 * moments["m10"] < (width - 1) * moments["m00"], 2 * moments["m01"] < (height - 1) * moments["m00"]
        )

    def apply_to_frame(self, frame: Frame) -> Frame:
        if not any(self):
            return frame
        flip_code = -1 if all(self) else int(self.horizontal)
        return Frame(frame.size, lambda size: cv2.flip(frame.get_image(size), flip_code))

    def apply_to_scene(self, scene: Scene) -> Scene:
        def flip_points(points: Array) -> Array:
            return np.where(self, np.array([scene.width - 1, scene.height - 1]) - points, points)

        def flip_track(track: Track) -> Track:
            """Keeps the points in bottom-up order, and the left rail on the left."""
            left, right = (track.right, track.left) if self.horizontal else (track.left, track.right)
            order = slice(None, None, -1 if self.vertical else 1)
            seen = None if track.seen is None else track.seen[order]
            return replace(track, left=flip_points(left[order]), right=flip_points(right[order]), seen=seen)

        junctions = [replace(junction, point=flip_points(junction.point)) for junction in scene.junctions]
        return replace(scene, tracks=list(map(flip_track, scene.tracks)), junctions=junctions)


def average_with_mirrored(maps: Maps, mirrored: Maps) -> Maps:
    """Returns the mean of an image's `maps` and of those of its left-right mirror image."""
    shape = mirrored.shape[..., ::-1].copy()
    shape[SIN_DOUBLE] *= -1
    return Maps((maps.lines + mirrored.lines[..., ::-1]) / 2, (maps.shape + shape) / 2)
