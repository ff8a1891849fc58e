"""Finds narrow tracks: the survey network proposes candidates in tiles, and the aligned network refines them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from railpath.geometry.resizing import halve_size
from railpath.inference import slicer
from railpath.inference.aligned_windows import select_windows
from railpath.inference.candidates import Candidates
from railpath.inference.rotation_averaging import average_over_rotations
from railpath.inference.scale_config import SCALE_CONFIG
from railpath.inference.scale_estimation import estimate_gauge_px
from railpath.io.sources.frames import Frame
from railpath.postprocessing.config import SURVEY, TILES_ALONE, DecoderConfig
from railpath.structures.arrays import Image, Size, to_pairs
from railpath.structures.maps import COARSE, LOG_GAUGE, SURVEY_GAUGE_PX, Maps

PROPOSAL_STEP_PX = slicer.TILE_PX - slicer.FEATHER_PX
"""Proposals need less overlap than maps that are decoded."""


@dataclass
class TileSearch:
    """Without an `aligned_network`, the tile network also refines the candidates, and the decoder is stricter.

    Candidates and gauges are in frame pixels. Returned maps are at the scale where the gauge is SURVEY_GAUGE_PX.
    """

    tile_network: slicer.Network
    aligned_network: slicer.Network | None

    @property
    def decoder_config(self) -> DecoderConfig:
        return SURVEY if self.aligned_network else TILES_ALONE

    def build_pyramid(self, size: Size, max_gauge_px: float) -> list[Size]:
        """Returns the image sizes at which the tile network covers all gauges up to `max_gauge_px`."""
        zooms = [1.0 if self.aligned_network else SCALE_CONFIG.pyramid_step]
        while zooms[-1] * max_gauge_px > SCALE_CONFIG.max_level_gauge_px:
            zooms.append(zooms[-1] / SCALE_CONFIG.pyramid_step)
        return [_scale_size(size, zoom) for zoom in zooms]

    def propose_candidates(self, frame: Frame, level: Size, tile_range: slice = slice(None)) -> Candidates:
        """Returns the candidates in `tile_range` of the tiles of the frame, resized to `level`."""
        tiles = build_proposal_grid(level)[tile_range]
        if not tiles:
            return Candidates.concatenate([])
        return Candidates.from_maps(_predict_canvas(frame, level, tiles, self.tile_network)).rescale(level, frame.size)

    def estimate_gauge(self, frame: Frame, candidates: Candidates, prior_gauge_px: float | None) -> float | None:
        """Returns the gauge, or None if there is no track.

        The candidates vote for a gauge. The aligned network then measures it in a few windows on the strongest ones.
        """
        gauge_px = estimate_gauge_px(candidates.gauges_px, candidates.lengths_px, prior_gauge_px)
        for _ in range(SCALE_CONFIG.measurement_rounds):
            if gauge_px and self.aligned_network:
                gauge_px = _measure_gauge(frame, candidates, gauge_px, self.aligned_network)
        return gauge_px and max(gauge_px, SCALE_CONFIG.min_gauge_px)

    def search_tiles(self, frame: Frame, gauge_px: float, candidates: Candidates | None = None) -> Maps:
        """Runs both networks on the tiles that contain `candidates`, or by default on all tiles."""
        canvas = compute_canvas(frame.size, gauge_px)
        tiles = slicer.build_tile_grid(canvas)
        if candidates is not None:
            tiles = _select_tiles(tiles, _move_to_canvas(candidates, frame.size, gauge_px))
        if not self.aligned_network:
            return _predict_canvas(frame, canvas, tiles, self._predict_rotation_means)
        tile_maps = _predict_canvas(frame, canvas, tiles, self.tile_network)
        windows = select_windows(Candidates.from_maps(tile_maps), canvas)
        maps = _predict_canvas(frame, canvas, windows, self.aligned_network)
        # The two networks have different false positives.
        for layers, other in ((maps.lines, tile_maps.lines), (maps.shape[:LOG_GAUGE], tile_maps.shape[:LOG_GAUGE])):
            layers += (other - layers) * SCALE_CONFIG.tile_weight
        return maps

    def refine_candidates(self, frame: Frame, gauge_px: float, candidates: Candidates) -> Maps:
        """Runs one network once at the `candidates`, which is fast enough for video."""
        canvas = compute_canvas(frame.size, gauge_px)
        candidates = _move_to_canvas(candidates, frame.size, gauge_px)
        if self.aligned_network:
            return _predict_canvas(frame, canvas, select_windows(candidates, canvas), self.aligned_network)
        tiles = _select_tiles(slicer.build_tile_grid(canvas), candidates)
        return _predict_canvas(frame, canvas, tiles, self.tile_network)

    def _predict_rotation_means(self, tiles: Iterable[Image]) -> Iterator[Maps]:
        return (average_over_rotations(lambda image: next(iter(self.tile_network([image]))), tile) for tile in tiles)


def build_proposal_grid(level: Size) -> list[slicer.Window]:
    return slicer.build_tile_grid(level, step_px=PROPOSAL_STEP_PX)


def compute_canvas(size: Size, gauge_px: float) -> Size:
    return _scale_size(size, SURVEY_GAUGE_PX / gauge_px)


def _scale_size(size: Size, zoom: float) -> Size:
    """Returns `size` times `zoom`, rounded to whole cells of the coarse maps."""
    width, height = (max(round(side * zoom / COARSE), 2) * COARSE for side in size)
    return width, height


def _move_to_canvas(candidates: Candidates, size: Size, gauge_px: float) -> Candidates:
    """Returns those `candidates` whose gauge is close to `gauge_px`, in the pixels of its canvas."""
    matches_scale = abs(np.log(candidates.gauges_px / gauge_px)) < np.log(SCALE_CONFIG.max_gauge_ratio)
    return candidates.select(matches_scale).rescale(size, compute_canvas(size, gauge_px))


def _select_tiles(tiles: list[slicer.Window], candidates: Candidates) -> list[slicer.Window]:
    offsets = to_pairs(candidates.points) - np.array(tiles)[:, None, :2]
    has_candidate = ((offsets >= 0) & (offsets < slicer.TILE_PX)).all(axis=2).any(axis=1)
    return [tile for tile, is_selected in zip(tiles, has_candidate) if is_selected]


def _read_image(frame: Frame, canvas: Size) -> Image:
    """Returns the frame at under twice the size of `canvas`, so that bilinear sampling skips no pixel."""
    return frame.get_image(halve_size(frame.size, canvas))


def _predict_canvas(frame: Frame, canvas: Size, windows: Sequence[slicer.Region], network: slicer.Network) -> Maps:
    """Returns the blended maps of `windows`, with as many channels as `network` has."""
    if not windows:
        return Maps.empty(canvas)
    image = _read_image(frame, canvas)
    [first] = network([windows[0].crop_image(image, canvas)])

    def predict_all(crops: Iterable[Image]) -> Iterator[Maps]:
        return chain([first], network(islice(crops, 1, None)))

    return slicer.predict_windows(image, windows, predict_all, Maps.empty(canvas, len(first.shape)))


def _measure_gauge(frame: Frame, candidates: Candidates, gauge_px: float, network: slicer.Network) -> float | None:
    """Returns the gauge that the aligned `network` finds at the scale of `gauge_px`, or None if it finds no track."""
    canvas = compute_canvas(frame.size, gauge_px)
    windows = select_windows(_move_to_canvas(candidates, frame.size, gauge_px), canvas)
    image = _read_image(frame, canvas)
    crops = (window.crop_image(image, canvas) for window in windows[: SCALE_CONFIG.measurement_window_count])
    measured = Candidates.concatenate(map(Candidates.from_maps, network(crops)))
    if measured.lengths_px.sum() < SCALE_CONFIG.min_measured_length_px:
        return None
    quantile = SCALE_CONFIG.measurement_quantile
    canvas_gauge_px = np.quantile(measured.gauges_px, quantile, weights=measured.lengths_px, method="inverted_cdf")
    return float(canvas_gauge_px) * frame.size[0] / canvas[0]
