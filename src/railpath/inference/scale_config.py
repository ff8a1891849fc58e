"""Parameters of the overhead predictor. Every length in pixels is a gauge, unless its docstring says otherwise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScaleConfig:
    min_frame_gauge_px: float = 11.0
    """In the whole-frame network's input. A narrower track needs tiles."""
    tile_overlap_factor: float = 1.6
    """Tiles are searched up to this multiple of `min_frame_gauge_px`, to confirm low-confidence tracks."""
    max_rechecked_score: float = 0.8
    """In a still, a whole-frame track with a lower score is checked in the mirror image and in tiles."""
    retry_zooms: tuple[float, ...] = (0.7, 0.5)
    """Input sizes at which the whole-frame pass is repeated if it found a wide ridge but no track."""
    pyramid_step: float = 2.0
    """Size ratio of successive pyramid levels."""
    max_level_gauge_px: float = 17.0
    """The widest gauge that one pyramid level is relied on to find."""
    min_gauge_px: float = 4.5
    """In the image. A lower estimate is raised to this, which limits the enlargement."""
    min_georeferenced_gauge_px: float = 3.0
    """In the image. A georeference that implies less cannot show rails."""
    georeferenced_gauges_m: tuple[float, float] = (0.6, 2.1)
    """If the scale is known, tracks outside this range are dropped."""
    min_candidate_strength: float = 0.03
    """Mean of the center map over a candidate's cell. A confident track gives 0.2."""
    vote_exponent: float = 4.0
    """Applied to the center map, so that many faint ridges do not outvote a confident one."""
    vote_sigma: float = 0.12
    """Kernel width of the scale vote, in log(gauge)."""
    prior_sigma: float = 0.3
    """Width in log(gauge) of the range in which a drone's altitude doubles the votes."""
    max_gauge_ratio: float = 2.0
    """A candidate whose gauge differs from the estimate by a larger factor gets no window."""
    measurement_rounds: int = 2
    measurement_window_count: int = 4
    """In each round, the aligned network measures the gauge in this many windows."""
    measurement_quantile: float = 0.8
    """Of the measured gauges. Where gauges are mixed, the networks tolerate a narrow one better than a wide one."""
    min_measured_length_px: float = 20.0
    """Confidence-weighted length of track in those windows, below which the image has no track."""
    min_tiled_length_gauges: float = 10.0
    """Confidence-weighted track length that a search at an estimated scale must find."""
    tile_weight: float = 0.3
    """In a still, the weight of the survey network's maps in their mean with those of the aligned network."""
    search_period_frames: int = 12
    """In video, each tile is searched once in this many frames, and a lost track is searched for as long."""


SCALE_CONFIG = ScaleConfig()
