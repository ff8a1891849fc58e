"""Extracts the lines that the network detected but the graph rejected, such as faint or isolated pieces of track."""

import numpy as np
import shapely

from railpath.applications.mapping.samples import TrackSamples
from railpath.geometry.polylines import find_true_runs
from railpath.geospatial.site import Site, to_line_string
from railpath.io.gis.layers import Layer
from railpath.io.gis.styles import build_style

MIN_DISTANCE_M = 0.5
"""A detection within this distance of a track is part of that track."""
MIN_LENGTH_M = 2.0
SIMPLIFY_TOLERANCE_M = 0.1


def build_candidate_layer(sites: list[Site], stored: Layer | None = None) -> Layer:
    """Returns the candidates of surveyed `sites`, after those of a `stored` layer."""
    layer = Layer(
        "candidates", "LineString", {"score": float}, style=build_style("LineString", "1", {}), is_auxiliary=True
    )
    if stored:
        layer.fields = {**layer.fields, **stored.fields, **layer.fields}
        layer.features = list(stored.features)
    for site in sites:
        if not (pieces := [piece for result in site.window_results for piece in result.segments]):
            continue
        grid = site.window_results[0].window.grid
        points_m = grid.to_metres(np.concatenate([piece.points for piece in pieces]))
        is_unused = TrackSamples(site.graph).find_nearest(points_m)[0] > MIN_DISTANCE_M
        split_indices = np.cumsum(list(map(len, pieces)))[:-1]
        for piece, mask in zip(pieces, np.split(is_unused, split_indices)):
            for part in [piece[start:stop] for start, stop in find_true_runs(mask) if stop - start > 1]:
                line = to_line_string(grid.to_metres(part.points)).simplify(SIMPLIFY_TOLERANCE_M)
                if line.length >= MIN_LENGTH_M:
                    degrees = site.plane.to_degrees(shapely.get_coordinates(line) @ (1, 1j))
                    layer.add(degrees, {"score": round(part.mean_score, 3)})
    return layer
