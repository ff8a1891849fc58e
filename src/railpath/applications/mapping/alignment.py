"""Brings a reference into the plane of a surveyed site, with their overall shift removed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from shapely.affinity import translate

from railpath.applications.mapping.registration import compute_search_radius_m, estimate_shift_m
from railpath.applications.mapping.samples import TrackSamples
from railpath.geospatial.chainage import ChainageIndex
from railpath.geospatial.reference_graph import build_reference_graph
from railpath.geospatial.reference_regions import crop_reference
from railpath.geospatial.site import Site, to_line_string
from railpath.geospatial.track_lines import complete_reference
from railpath.io.gis.layers import Properties
from railpath.io.gis.plane import Plane
from railpath.io.gis.reference import Reference
from railpath.structures.arrays import Array, Mask, Points
from railpath.structures.graph import TrackGraph

LINE_MARGIN_M = 1.0
MILESTONE_MARGIN_M = 2000.0
"""The reference is read this far beyond the site, so that the nearest milestones are included."""


@dataclass
class AlignedReference:
    """All points are in the metres of the survey's plane, where the survey has them."""

    reference: Reference
    """The part near the site."""
    plane: Plane
    shift_m: complex
    """The displacement of the survey from the reference."""
    graph: TrackGraph
    """The reference's surface tracks within the surveyed area."""
    samples: TrackSamples
    survey_samples: TrackSamples

    @cached_property
    def chainage_index(self) -> ChainageIndex:
        return ChainageIndex(complete_reference(self.reference).lines, self.plane)

    def apply_shift(self, geometry: shapely.Geometry) -> shapely.Geometry:
        """Returns a projected geometry of the reference where the survey has it."""
        return translate(geometry, self.shift_m.real, self.shift_m.imag)

    def to_degrees(self, points_m: Points) -> Array:
        """Returns points of the survey where the reference has them."""
        return self.plane.to_degrees(points_m - self.shift_m)

    def covers(self, points_m: Points) -> Mask:
        """Returns whether the reference describes the ground at each point. An earlier map states its coverage."""
        if not self.reference.coverage:
            return np.ones(len(points_m), bool)
        is_on_line = self.samples.find_nearest(points_m)[0] <= LINE_MARGIN_M
        return is_on_line | shapely.contains_xy(self.reference.coverage, self.to_degrees(points_m))

    def describe_location(self, point_m: complex) -> Properties:
        """Returns the id, line name, kilometre and offset of a point, relative to the reference's nearest track."""
        if not self.chainage_index.lines:
            return dict.fromkeys(("reference_id", "line", "km", "offset_m"))
        locations = self.chainage_index.locate_points(np.array([point_m - self.shift_m]))
        line = self.chainage_index.lines[locations.line_indices[0]]
        km, offset_m = round(float(locations.km[0]), 4), round(float(locations.offsets_m[0]), 2)
        return {"reference_id": str(line.id), "line": line.line_name, "km": km + 0.0, "offset_m": offset_m + 0.0}


def align_reference(site: Site, reference: Reference) -> AlignedReference:
    area = _compute_compared_area(site)
    nearby = crop_reference(reference, site.plane, area, MILESTONE_MARGIN_M)
    survey_samples = TrackSamples(site.graph)
    radius_m = compute_search_radius_m(site.accuracy_m, reference.accuracy_m)
    unclipped_samples = TrackSamples(build_reference_graph(nearby, site.plane, area.buffer(radius_m)))
    shift_m = estimate_shift_m(survey_samples, unclipped_samples, radius_m)
    graph = build_reference_graph(nearby, site.plane, translate(area, -shift_m.real, -shift_m.imag))
    for edge in graph.edges:
        edge.line.points += shift_m
    for node in graph.nodes:
        node.point += shift_m
    return AlignedReference(nearby, site.plane, shift_m, graph, TrackSamples(graph), survey_samples)


def _compute_compared_area(site: Site) -> shapely.Geometry:
    """A line continues until both of its rails have left the imagery, so the area is extended around such ends."""
    lines = shapely.MultiLineString([to_line_string(edge.line.points) for edge in site.graph.edges])
    return site.area.union(lines.difference(site.area).buffer(LINE_MARGIN_M))
