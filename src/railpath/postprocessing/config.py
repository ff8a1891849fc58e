"""The decoder's tuned parameters and presets. Pixels are those of the maps; a gauge is the unit of length."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class DecoderConfig:
    """The defaults are for an overhead frame from a low flight."""

    # peaks.py
    min_ridge_height: float = 0.1
    """Threshold on the CENTER map for a peak."""
    ridge_gain: float = 1.3
    """A peak's score is sqrt(min(ridge_gain * height, 1) * AREA)."""
    ripple_gauges: float = 0.07
    """Peaks of one row that are closer than this are merged."""
    max_ridge_slope: float = 12.0
    main_axis_slope: float = 2.2
    """Overhead: ridges up to this slope are scanned along the dominant axis, and the rest along the other axis."""
    min_cross_ridge_height: float = 0.25
    """Overhead: the other axis is scanned only if a ridge of this height needs it."""
    noise_px: float = 2.0
    """Position noise of a peak at any gauge."""
    chain_tolerance_gauges: float = 0.05
    chain_tolerance_slope: float = 0.6
    """Peaks of adjacent rows chain within noise_px plus these fractions of the gauge and of the lateral step."""
    min_endpoint_score: float = 0.4
    """A fading ridge drifts, so both ends of a segment are trimmed to this score."""
    min_segment_score: float = 0.6
    """A segment needs one point above this score."""

    # line_set.py and linking.py
    direction_window_px: float = 16.0
    direction_window_gauges: float = 2.5
    """An endpoint's direction is fitted over the sum of both lengths."""
    border_px: float = 4.0
    """An endpoint this close to the image border leaves the image."""
    max_gap_gauges: float = 60.0
    """The longest occlusion that a link may span."""
    min_link_score: float = 0.4
    link_gap_penalty: float = 0.04
    """A link's score is probability - link_gap_penalty * sqrt(gap_gauges). A long false link invents more track."""
    merge_distances_gauges: tuple[float, ...] = ()
    """An endpoint may merge into an adjacent line at these distances ahead."""
    link_rounds: int = 1

    # contacts.py, crossings.py and junctions.py
    contact_gauges: float = 0.6
    """An endpoint within this distance of another line is in contact with it."""
    tangent_gauges: float = 0.6
    """Two lines that pass within this distance form a junction."""
    duplicate_gauges: float = 0.3
    """Two lines that never lie this far apart are one track."""
    coincident_gauges: float = 0.02
    """Labels may draw the shared part of two tracks twice, within this distance."""
    min_remainder_gauges: float = 0.5
    """A line that is shorter without its duplicated part is dropped."""
    min_divergence_gauges: float = 0.15
    """A branch must move this far from its trunk; otherwise it is parallel."""
    resolution_px: float = 5.0
    resolution_gauges: float = 0.07
    """The maps resolve two ridges whose distance exceeds the sum of both."""
    divergence_fit_gauges: float = 0.45
    """A branch's slope and curvature are fitted over this lateral distance."""
    max_switch_slope: float = 0.45
    """Lines that meet at a steeper slope can only cross."""
    max_diamond_length_ratio: float = 1.5
    """Merged length over the length that the slopes predict. It is 1 at a diamond, and over 2 for two switches."""

    # toes.py
    max_toe_distance_gauges: float = 35.0
    """From the first resolved point of a branch to its toe."""
    turnout_radii_gauges: tuple[float, float] = (200.0, 600.0)
    """Bounds on the fitted radius of a branch whose ridge fades before it merges with the trunk."""
    toe_bias_gauges: float = 0.0
    """Added to the fitted distance. A network merges two ridges early, which shortens the fitted curve."""
    confident_score: float = 0.9
    merged_gauges: float = 0.2
    """Two tracks within this distance appear as one ridge."""
    min_junction_height: float = 0.08
    """Threshold on the JUNCTION map for a toe."""
    toe_sigma_gauges: float = 6.0
    """Standard deviation of the toe position that is extrapolated from the branch's curve."""
    toe_border_px: float = 14.0
    """A toe within this distance of the border is taken to lie beyond it."""
    straightness_gauges: float = 10.0
    """The through route of a switch is the straighter one over this distance from the toe."""

    # stubs.py
    max_stub_gauge_px: float = 60.0
    max_stub_height_px: float = 12.0
    """Beyond either limit, the track past a crossing is a segment of its own."""
    min_stub_clearance_px: float = 4.0
    stub_ridge_height: float = 0.5

    # filtering.py
    min_score: float = 0.65
    lateral_length_weight: float = 0.25
    """Cab view: length is counted in rows, plus this fraction of the remaining arc length of an oblique line."""
    min_branch_px: float = 15.0
    """Minimum score-weighted length of any line."""
    min_track_px: float = 15.0
    min_track_gauges: float = 0.4
    """The score-weighted length of a line that is no branch must exceed the sum of both."""
    min_gauge_px: float = 5.5
    min_best_score: float = 0.75
    """A group of tracks needs one track with this score."""
    min_isolated_gauges: float = 3.0
    """That track must also reach the image border, or have this length."""
    min_group_gauges: float = 0.0
    """Visible length that a group needs, weighted by score ** group_score_power. At 0, an image is one group."""
    group_score_power: float = 4.0
    group_side_fraction: float = 0.2
    """In a small image, this fraction of the searched area's side replaces min_group_gauges."""
    group_distance_gauges: float = 10.0
    """Tracks within this distance of each other form a group."""
    traversing_weight: float = 1.0
    """Weight of the visible length of a track that runs from border to border."""
    min_rail_support: float = 0.2
    """Mean RAIL height of the weaker rail. A road beside a fence can resemble a track with one rail."""

    # extrapolation.py
    max_extrapolation_gauges: float = 10.0
    """An occluded track is extrapolated to the image border, if that is within this distance."""
    end_bias: float = 0.35
    """A track ends visibly where AUX + end_bias exceeds twice the AREA ahead of it."""
    curvature_window_gauges: float = 15.0
    curvature_score_fraction: float = 0.85
    """Curvature is fitted to the points in that window which have this fraction of the line's best score."""
    curvature_prior_gauges: float = 4.0
    curvature_prior_px: float = 40.0
    """Curvature that is fitted over less than the sum of both shrinks to 0."""

    # node_classification.py
    min_buffer_height: float = 0.5
    buffer_window_gauges: float = 3.0
    """An end is a buffer stop if BUFFER reaches min_buffer_height within this distance of it."""
    min_slip_height: float = 0.3
    max_slip_toe_gauges: float = 8.0
    """Two opposed switches with their toes within this distance may be one double slip."""
    max_slip_turn_ratio: float = 0.5
    """They are if the two routes that cross turn by less than this fraction of what the other two turn."""
    node_window_gauges: float = 20.0
    """A node's score, and the direction of its legs, are measured over this distance."""

    # rail_fitting.py and gauge_measurement.py
    occluded_aux: float = math.inf
    """Where AUX marks standing trains, a point above this threshold is kept but is not `seen`."""
    occluded_score_fraction: float = 0.6
    clear_score_fraction: float = 0.95
    """A point's weight rises from 0 to 1 between these fractions of its line's best score. At 0 it is not `seen`."""
    inferred_weight: float = 0.02
    """Weight of an inferred point. At 0, an inferred curve would be fitted straight."""
    centerline_prior_weight: float = 0.02
    """Weight of the rail position that the centerline predicts, relative to a RAIL peak of height 1."""
    snap_gauges: float = 0.11
    min_snap_px: float = 2.5
    """A rail snaps to the RAIL ridge within the larger of both distances."""
    smoothing_px: float = 10.0
    smoothing_gauges: float = 0.5
    max_smoothing_px: float = 45.0
    """The length scale of smoothing. From the cab, the unit of smoothing_gauges is the depth below the horizon."""
    gauge_stiffness: float = 200.0
    """How much more strongly the gauge is smoothed than the centerline."""
    min_measured_gauge_px: float = 50.0
    min_measured_rail_height: float = 0.4
    """Overhead: from this gauge on, it is measured on cross sections whose two rails have this RAIL height."""

    # routes.py
    min_gauge_growth: float = 0.12
    """Gauge increase per row, about gauge over camera height. Rails that converge less are seen from overhead."""
    ego_score_bias: float = 0.2
    ego_lateral_penalty: float = 0.6
    ego_entry_penalty: float = 0.3
    ego_occlusion_penalty: float = 1.6
    """The terms of `routes.score_ego_track`."""
    shared_entry_gauges: float = 0.33
    """A track that enters the image within this distance of the ego track may still be a route."""
    min_slip_aux: float = 0.6
    """A crossing is a slip if AUX exceeds this on both exits."""
    min_route_probability: float = 0.3
    route_aux_floor: float = 0.35
    """It exceeds min_route_probability, so AUX alone cannot reject a clearly visible branch."""
    route_probability_power: float = 0.25
    turnout_score_factor: float = 0.95
    """Of equally visible routes the straighter ranks first, which keeps their order stable in video."""
    min_ground_area: float = 0.15
    """Below this median AREA, the rows under a track show a dashboard or a frame border."""
    max_routes: int = 16


OVERHEAD = DecoderConfig()
SURVEY = replace(
    OVERHEAD,
    min_endpoint_score=0.25,
    min_segment_score=0.0,
    merge_distances_gauges=(5.0, 10.0, 16.0, 24.0),
    link_rounds=2,
    contact_gauges=1.4,
    turnout_radii_gauges=(50.0, 150.0),
    toe_bias_gauges=2.0,
    min_score=0.45,
    min_track_gauges=8.0,
    min_gauge_px=6.5,
    min_best_score=0.62,
    min_group_gauges=70.0,
    min_rail_support=0.0,
    occluded_aux=0.5,
    occluded_score_fraction=0.35,
)
"""For high flights and orthophotos, where a true track is long and its score varies along it."""
TILES_ALONE = replace(SURVEY, min_endpoint_score=0.3, min_score=0.6, min_best_score=0.7, occluded_score_fraction=0.45)
"""For a bundle without the aligned-window network, in which false tracks score higher."""
MAP = replace(
    SURVEY,
    border_px=12.0,
    max_gap_gauges=200.0,
    min_score=0.55,
    min_best_score=0.75,
    traversing_weight=10.0,
    max_extrapolation_gauges=0.0,
)
"""For a whole site, in which a gap can be as long as a train."""
DWPIS_FRAME = replace(OVERHEAD, min_best_score=0.0, min_rail_support=0.0)
"""DWPIS has no RAIL map, and its instance score has already filtered the tracks."""
DWPIS_TILES = replace(DWPIS_FRAME, min_track_gauges=4.0)
OVERHEAD_LABELS = replace(
    OVERHEAD, min_link_score=0.7, min_gauge_px=0.0, min_isolated_gauges=0.0, max_extrapolation_gauges=0.0
)

CAB = DecoderConfig(
    min_endpoint_score=0.3,
    max_gap_gauges=100.0,
    duplicate_gauges=0.4,
    divergence_fit_gauges=0.7,
    max_switch_slope=1.5,
    turnout_radii_gauges=(0.0, math.inf),
    toe_border_px=0.0,
    min_score=0.55,
    min_branch_px=3.5,
    min_track_px=26.0,
    min_track_gauges=0.0,
    min_gauge_px=0.0,
    min_isolated_gauges=0.0,
    min_rail_support=0.0,
    max_extrapolation_gauges=0.0,
    occluded_score_fraction=0.0,
    smoothing_px=2.3,
    smoothing_gauges=0.06,
    max_smoothing_px=math.inf,
)
"""For maps of about 1024×576 pixels."""
CAB_LABELS = replace(CAB, min_track_px=10.0)


def build_tpenet_config(scale: float) -> DecoderConfig:
    """Returns CAB for TPE-Net's scores, with its minimum lengths multiplied by `scale`."""
    return replace(
        CAB,
        min_track_px=CAB.min_track_px * scale,
        min_branch_px=CAB.min_branch_px * scale,
        min_best_score=CAB.min_score,
    )
