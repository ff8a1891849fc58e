"""The cab view: one pass over the whole frame, and one over a crop of the routes' far end."""

from functools import lru_cache, partial

import cv2
import numpy as np

from railpath.geometry.camera import Camera
from railpath.geometry.resizing import halve_size, resize_image
from railpath.inference import slicer
from railpath.inference.predictor import Predictor, StreamState
from railpath.io.sources.frames import Frame
from railpath.postprocessing.blades import measure_off_route_gauges
from railpath.postprocessing.decoder import decode_maps
from railpath.structures.arrays import Image, Size
from railpath.structures.maps import AREA, AUX, COARSE, FINE, Maps
from railpath.structures.pixel_grid import rescale_points
from railpath.structures.scene import Scene

FAR_ZOOM = 2
FAR_CROP: Size = (320, 128)
"""In canvas pixels, which are `FAR_ZOOM` times as fine as those of the first pass."""
FAR_CROP_MARGIN_PX = 32
"""Above the routes' far end, in canvas pixels."""
MIN_ROUTE_PROBABILITY = 0.4
KEY_FRAME_INTERVAL = 12
"""One frame in this many of a `StreamState` is processed whole. The others skip the rows above the horizon."""
HORIZON_MARGIN = 0.08
"""The minimum fraction of the height that is kept above the farthest track."""


class CabPredictor(Predictor):
    """Uses the role `cab`. The far crop resolves switches that are only a few pixels wide in the first pass."""

    def prepare_image(self, frame: Frame) -> Image:
        """Halves the frame, which video decoders do quickly, while enough resolution for the far crop remains."""
        return frame.get_image(halve_size(frame.size, self.get_input_size(frame), 3.5))

    def precompile_shapes(self, frame: Frame) -> None:
        super().precompile_shapes(frame)
        self.backends["cab"].precompile_size(FAR_CROP)

    def predict_scene(self, frame: Frame, state: StreamState) -> Scene:
        is_key_frame = state.frame_count % KEY_FRAME_INTERVAL == 0
        skipped_rows = 0 if is_key_frame else state.skipped_rows
        maps = self.predict_frame_maps(frame, skipped_rows)
        own_track = None
        if state.camera and state.camera.mount:
            is_visible, own_track = _project_mount(state.camera, frame.size, maps.size)
            maps.lines[...] *= is_visible
        scene = decode_maps(maps, "cab", enlargement=frame.size[0] / maps.size[0], own_track=own_track)
        state.frame_count += 1
        state.off_route_gauges = measure_off_route_gauges(scene, maps) if scene.paths else 0.0
        state.skipped_rows = _choose_skipped_rows(scene, skipped_rows, self.metadata.multiple)
        return scene

    def predict_frame_maps(self, frame: Frame, skipped_rows: int = 0) -> Maps:
        """Returns both passes blended at the far crop's scale, since far tracks diverge within a row or two.

        The first pass omits the top `skipped_rows` of its input, and its maps are zero there.
        """
        image = self.prepare_image(frame)
        network = partial(self.predict_maps, "cab")
        width, height = self.get_input_size(frame)
        first_row = min(skipped_rows, height - self.metadata.multiple)
        [first] = network([resize_image(image, (width, height))[first_row:]])
        first = _pad_maps(first, first_row)
        maps = slicer.predict_windows(image, locate_far_crops(first), network, slicer.upsample_maps(first, FAR_ZOOM))
        # Only the first pass shows which track is the train's own, and only the far crop shows a far branch.
        np.maximum(maps.shape[AUX], first.shape[AUX], out=maps.shape[AUX])
        return maps


def _choose_skipped_rows(scene: Scene, skipped_rows: int, multiple: int) -> int:
    """Returns the input rows that the next frame skips, after `scene` was predicted without `skipped_rows`."""
    if not scene.paths:
        return 0
    horizon_row = min(line.left[-1, 1] for line in scene.tracks + scene.paths) / FAR_ZOOM
    margin_rows = HORIZON_MARGIN * scene.height / FAR_ZOOM
    if skipped_rows:
        # Tracks that come near the skipped rows may continue in them, which only a whole frame can show.
        return skipped_rows if horizon_row - skipped_rows > margin_rows / 2 else 0
    return max(int((horizon_row - margin_rows) // multiple), 0) * multiple


def _pad_maps(maps: Maps, row_count: int) -> Maps:
    """Returns `maps` with `row_count` input rows of zeros above them."""
    if not row_count:
        return maps
    padded = Maps.empty((maps.size[0], maps.size[1] + row_count), len(maps.shape))
    padded.lines[:, row_count // FINE :] = maps.lines
    padded.shape[:, row_count // COARSE :] = maps.shape
    return padded


@lru_cache(maxsize=4)
def _project_mount(camera: Camera, frame_size: Size, size: Size) -> tuple[np.ndarray, complex | None]:
    """For maps of `size`, returns a mask that is 0 on the vehicle, and where its own track enters the view."""
    camera = camera.resized(frame_size)
    is_visible = cv2.resize((~camera.hidden).astype(np.float32), (size[0] // FINE, size[1] // FINE))
    return is_visible, None if camera.ego_track_px is None else complex(
        *rescale_points(camera.ego_track_px, frame_size, size)
    )


def locate_far_crops(first: Maps) -> list[slicer.Window]:
    """Returns one window around the routes' far end, or none if there is no route."""
    width, height = FAR_CROP
    max_x = first.size[0] * FAR_ZOOM - width
    max_y = first.size[1] * FAR_ZOOM - height
    on_route = _select_largest_component(cv2.multiply(first.shape[AUX], first.shape[AREA]) > MIN_ROUTE_PROBABILITY)
    top = int(on_route.argmax()) // on_route.shape[1]
    columns = on_route[top : top + 4].nonzero()[1].tolist()
    if not columns or min(max_x, max_y) < 0:
        return []
    cell_px = COARSE * FAR_ZOOM
    x = (min(columns) + max(columns) + 1 - width // cell_px) // 2 * cell_px
    y = top * cell_px - FAR_CROP_MARGIN_PX
    return [slicer.Window(min(max(x, 0), max_x), min(max(y, 0), max_y), width, height)]


def _select_largest_component(mask: np.ndarray) -> np.ndarray:
    """Overhead wires can give small false components, which would move the crop off the route."""
    count, labels = cv2.connectedComponents(mask.view(np.uint8))
    if count <= 2:
        return mask
    return labels == np.bincount(labels[mask]).argmax()
