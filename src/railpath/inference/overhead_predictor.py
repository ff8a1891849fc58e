"""The overhead view: one pass over the whole frame, and for narrow tracks a scale estimate and one tiled search."""

from functools import cached_property, partial

from railpath.geometry.polylines import RAIL_HEAD_M, STANDARD_GAUGE_M
from railpath.inference import aligned_windows, slicer
from railpath.inference.candidates import Candidates
from railpath.inference.mirroring import Flip, average_with_mirrored
from railpath.inference.predictor import Predictor, StreamState
from railpath.inference.scale_config import SCALE_CONFIG
from railpath.inference.scale_estimation import estimate_gauge_px, measure_gauge_px, measure_median_gauge_px
from railpath.inference.tile_search import TileSearch, build_proposal_grid, compute_canvas
from railpath.io.sources.frames import Frame, create_array_frame
from railpath.postprocessing.config import OVERHEAD, DecoderConfig
from railpath.postprocessing.decoder import decode_maps
from railpath.postprocessing.peaks import extract_segments_at_any_angle
from railpath.structures.arrays import Image, to_complex, to_pairs
from railpath.structures.centerline import Centerline
from railpath.structures.maps import Maps
from railpath.structures.pixel_grid import rescale_points
from railpath.structures.scene import Scene

STANDARD_RAIL_SPACING_M = STANDARD_GAUGE_M + RAIL_HEAD_M
"""Between the centers of the rail heads."""
MIN_IMAGE_GAUGES = 20
"""A bundle without a whole-frame network searches tiles up to a gauge of the image's length divided by this."""


class OverheadPredictor(Predictor):
    """Uses the roles `overhead` (whole frames), `survey` (tiles) and `aligned` (windows along track candidates).

    Without `survey`, the `overhead` network also runs on tiles. Without `overhead`, there is no whole-frame pass.
    """

    def precompile_shapes(self, frame: Frame) -> None:
        super().precompile_shapes(frame)
        # A video must not stall at the first frame that needs a tile.
        for role, size in {"survey": (slicer.TILE_PX, slicer.TILE_PX), "aligned": aligned_windows.WINDOW_SIZE}.items():
            if frame.time is not None and role in self.backends:
                self.backends[role].precompile_size(size)

    def predict_scene(self, frame: Frame, state: StreamState) -> Scene:
        if state.frame_count:
            scene = self._detect_next_frame(frame, state)
        elif frame.time is None:
            flip = Flip.to_canonical(self.prepare_image(frame))
            scene = flip.apply_to_scene(self._detect_first_frame(flip.apply_to_frame(frame), state))
        else:
            scene = self._detect_first_frame(frame, state)
        state.frame_count += 1
        state.missed_count += 1
        if scene.tracks:
            state.last_scene = scene
            state.missed_count = 0
            state.gauge_px = _measure_frame_gauge_px(scene, frame)
        return scene

    def extract_centerlines(self, image: Image, gauge_px: float) -> list[Centerline]:
        """Returns the unlinked segments, in image pixels, of an image whose gauge is known."""
        frame = create_array_frame(image)
        maps = self._search.search_tiles(frame, gauge_px)
        segments = extract_segments_at_any_angle(maps, self._search.decoder_config)
        for segment in segments:
            segment.points = to_complex(rescale_points(to_pairs(segment.points.copy()), maps.size, frame.size))
            segment.gauge_px = segment.gauge_px * frame.size[0] / maps.size[0]
        return segments

    @cached_property
    def _search(self) -> TileSearch:
        tile_network = partial(self.predict_maps, "survey" if "survey" in self.backends else "overhead")
        return TileSearch(tile_network, partial(self.predict_maps, "aligned") if "aligned" in self.backends else None)

    def _detect_first_frame(self, frame: Frame, state: StreamState) -> Scene:
        if state.metres_per_px:
            return self._detect_at_known_scale(frame, state.metres_per_px)
        scene, _ = self._detect_in_whole_frame(frame)
        if not self._is_final(scene, frame):
            return self._detect_at_unknown_scale(frame, state.gauge_px)
        if _get_max_score(scene) > SCALE_CONFIG.max_rechecked_score:
            return scene
        tiled = self._detect_at_unknown_scale(frame, state.gauge_px)
        return tiled if tiled.tracks else scene

    def _detect_at_unknown_scale(self, frame: Frame, prior_gauge_px: float | None) -> Scene:
        levels = self._search.build_pyramid(frame.size, self._get_max_tiled_gauge_px(frame))
        candidates = Candidates.concatenate(self._search.propose_candidates(frame, level) for level in levels)
        if not (gauge_px := self._search.estimate_gauge(frame, candidates, prior_gauge_px)):
            return _create_empty_scene(frame)
        scene = self._decode_tiles(frame, self._search.search_tiles(frame, gauge_px, candidates))
        return scene if self._is_long_enough(scene) else _create_empty_scene(frame)

    def _detect_next_frame(self, frame: Frame, state: StreamState) -> Scene:
        """Searches along the last tracks and in only a few tiles, to keep the frame rate."""
        if state.metres_per_px:
            return self._detect_at_known_scale(frame, state.metres_per_px)
        is_tracking = state.last_scene is not None and state.missed_count < SCALE_CONFIG.search_period_frames
        tracked = _create_empty_scene(frame)
        if is_tracking and (state.gauge_px or 0) < self._get_min_frame_gauge_px(frame):
            tracked = self._follow_tracks(frame, state)
        if _has_confident_track(tracked):
            return tracked
        scene, candidates = self._detect_in_whole_frame(frame)
        if self._is_final(scene, frame, is_expected=is_tracking and not tracked.tracks):
            return scene
        candidates = Candidates.concatenate([candidates, self._propose_in_next_tile(frame, state.frame_count)])
        if not (gauge_px := self._search.estimate_gauge(frame, candidates, state.gauge_px)):
            return tracked
        searched = self._decode_tiles(frame, self._search.refine_candidates(frame, gauge_px, candidates))
        is_better = self._is_long_enough(searched) and _get_max_score(searched) > _get_max_score(tracked)
        return searched if is_better else tracked

    def _detect_at_known_scale(self, frame: Frame, metres_per_px: float) -> Scene:
        gauge_px = STANDARD_RAIL_SPACING_M / metres_per_px
        if gauge_px < SCALE_CONFIG.min_georeferenced_gauge_px:
            return _create_empty_scene(frame)
        if gauge_px > self._get_max_tiled_gauge_px(frame) and self._has_frame_network:
            scene, _ = self._detect_in_whole_frame(frame)
        else:
            scene = self._decode_tiles(frame, self._search.search_tiles(frame, gauge_px))
        scene_pixel_m = metres_per_px * frame.size[0] / scene.width
        min_m, max_m = SCALE_CONFIG.georeferenced_gauges_m
        scene.tracks = [track for track in scene.tracks if min_m < measure_gauge_px(track) * scene_pixel_m < max_m]
        track_ids = {track.id for track in scene.tracks}
        scene.junctions = [junction for junction in scene.junctions if track_ids.issuperset(junction.tracks)]
        return scene

    def _detect_in_whole_frame(self, frame: Frame) -> tuple[Scene, Candidates]:
        """Returns the scene, and the network's candidates if the scene is not final."""
        no_candidates = Candidates.concatenate([])
        if not self._has_frame_network:
            return _create_empty_scene(frame), no_candidates
        [maps] = self.predict_maps("overhead", [self.prepare_image(frame)])
        scene = _decode_scene(frame, maps, OVERHEAD)
        if frame.time is None and any(track.score < SCALE_CONFIG.max_rechecked_score for track in scene.tracks):
            [mirrored] = self.predict_maps("overhead", [self.prepare_image(frame)[:, ::-1]])
            scene = _decode_scene(frame, average_with_mirrored(maps, mirrored), OVERHEAD)
        if self._is_final(scene, frame):
            return scene, no_candidates
        candidates = Candidates.from_maps(maps).rescale(maps.size, frame.size)
        gauge_px = estimate_gauge_px(candidates.gauges_px, candidates.lengths_px) or 0
        if gauge_px < self._get_max_tiled_gauge_px(frame):
            return scene, candidates
        # In a smaller input, blur matters less and the receptive field covers more of the frame.
        for zoom in SCALE_CONFIG.retry_zooms:
            if not scene.tracks and gauge_px * zoom > self._get_min_frame_gauge_px(frame):
                [maps] = self.predict_maps("overhead", [frame.get_image(self.get_input_size(frame, zoom))])
                scene = _decode_scene(frame, maps, OVERHEAD)
        return scene, no_candidates

    def _follow_tracks(self, frame: Frame, state: StreamState) -> Scene:
        """Searches along the tracks of `state.last`, and in this frame's fraction of the tiles."""
        assert state.last_scene
        assert state.gauge_px
        gauge_px = max(state.gauge_px, SCALE_CONFIG.min_gauge_px)
        period = SCALE_CONFIG.search_period_frames
        level = compute_canvas(frame.size, gauge_px)
        proposed = self._search.propose_candidates(frame, level, slice(state.frame_count % period, None, period))
        known = map(Candidates.from_track, state.last_scene.resized(*frame.size).tracks)
        maps = self._search.refine_candidates(frame, gauge_px, Candidates.concatenate([proposed, *known]))
        return self._decode_tiles(frame, maps)

    def _propose_in_next_tile(self, frame: Frame, frame_index: int) -> Candidates:
        """Successive frames take the pyramid's levels in turn, and each level's tiles in turn."""
        levels = self._search.build_pyramid(frame.size, self._get_max_tiled_gauge_px(frame))
        cycle, level_index = divmod(frame_index, len(levels))
        tile_index = cycle % len(build_proposal_grid(levels[level_index]))
        return self._search.propose_candidates(frame, levels[level_index], slice(tile_index, tile_index + 1))

    def _decode_tiles(self, frame: Frame, maps: Maps) -> Scene:
        return _decode_scene(frame, maps, self._search.decoder_config)

    def _is_long_enough(self, scene: Scene) -> bool:
        """Returns whether a tiled scene has enough track to overrule the whole-frame pass."""
        candidates = Candidates.concatenate(map(Candidates.from_track, scene.tracks))
        length_gauges = (candidates.lengths_px / candidates.gauges_px).sum()
        return bool(length_gauges > SCALE_CONFIG.min_tiled_length_gauges) or not self._has_frame_network

    def _is_final(self, scene: Scene, frame: Frame, is_expected: bool = False) -> bool:
        """Returns whether a whole-frame scene needs no tiles. A low-confidence one needs a wider gauge."""
        if not scene.tracks:
            return False
        is_trusted = is_expected or _has_confident_track(scene)
        min_gauge_px = self._get_min_frame_gauge_px(frame) if is_trusted else self._get_max_tiled_gauge_px(frame)
        return _measure_frame_gauge_px(scene, frame) >= min_gauge_px

    @property
    def _has_frame_network(self) -> bool:
        """`--set scale=survey` selects tiles alone."""
        return "overhead" in self.backends and self.settings["scale"] != "survey"

    def _get_min_frame_gauge_px(self, frame: Frame) -> float:
        """Returns the gauge in frame pixels below which tiles are needed. Enlarging a small frame adds no detail."""
        if not self._has_frame_network:
            return max(max(frame.size) / MIN_IMAGE_GAUGES, SCALE_CONFIG.min_frame_gauge_px)
        return SCALE_CONFIG.min_frame_gauge_px * max(frame.size[0] / self.get_input_size(frame)[0], 1)

    def _get_max_tiled_gauge_px(self, frame: Frame) -> float:
        return SCALE_CONFIG.tile_overlap_factor * self._get_min_frame_gauge_px(frame)


def _decode_scene(frame: Frame, maps: Maps, config: DecoderConfig) -> Scene:
    return decode_maps(maps, "overhead", config, frame.size[0] / maps.size[0])


def _create_empty_scene(frame: Frame) -> Scene:
    return Scene("overhead", *frame.size)


def _get_max_score(scene: Scene) -> float:
    return max((track.score for track in scene.tracks), default=0)


def _has_confident_track(scene: Scene) -> bool:
    return _get_max_score(scene) > OVERHEAD.confident_score


def _measure_frame_gauge_px(scene: Scene, frame: Frame) -> float:
    return measure_median_gauge_px(scene) * frame.size[0] / scene.width
