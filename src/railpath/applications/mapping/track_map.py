"""A mapped network, and the outputs that are made from it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely

from railpath.applications.mapping import map_layers
from railpath.applications.mapping.alignment import align_reference
from railpath.applications.mapping.candidates import build_candidate_layer
from railpath.applications.mapping.comparison import Comparison, compare_networks
from railpath.applications.mapping.lasting_ids import inherit_properties
from railpath.applications.mapping.mission import MissionOptions, plan_mission
from railpath.applications.mapping.overview import draw_overview
from railpath.geospatial.chainage import extend_chainage, transfer_chainage
from railpath.geospatial.site import Site
from railpath.geospatial.site_features import assign_ids, build_reference_features, build_survey_features
from railpath.geospatial.track_lines import build_map_features
from railpath.io.gis.columns import is_underground
from railpath.io.gis.crs import check_output_crs, estimate_datum_accuracy_m, parse_crs
from railpath.io.gis.features import select_output_crs, write_layers
from railpath.io.gis.layers import Feature, Layer
from railpath.io.gis.reference import Reference, read_reference
from railpath.io.sources.images import write_image

File = str | os.PathLike[str]


@dataclass
class TrackMap:
    """The result of `map_tracks`.

    Example:
        network = railpath.map_tracks("yard.tif")
        network.save("yard.gpkg")
        print(network.summary["track_km"], network.compare("osm.geojson").figures["apls"])
    """

    sites: list[Site]
    """One for each connected region, since the inputs may lie far apart."""
    left_out: list[Path] = field(default_factory=list)
    """Images in the input directories that have neither a georeference nor a position."""
    warnings: list[str] = field(default_factory=list)
    """Messages about the parts of the inputs that were not used."""
    source: Reference | None = None
    """The network file from which the map was read. None for a survey."""
    imagery_crs: str | None = None

    def __post_init__(self) -> None:
        self._previous = self.source or Reference()
        """The file whose column types, styles and other layers are kept."""
        self._other_points: list[Feature] = []
        self._candidates = build_candidate_layer(self.sites, self._previous.candidates)
        if self.source:
            self._features, unused_points, self._last_id = build_map_features(self.source)
            skipped = self.source.skipped.copy()
            if self.source.is_map:
                self._other_points += [
                    Feature(shapely.Point(point.degrees), point.properties) for point in unused_points
                ]
            elif unused_count := sum(point.tag != "milestone" for point in unused_points):
                skipped["points that are on no junction or end"] = unused_count
            self.warnings += [f"Skipped {count}: {reason}" for reason, count in skipped.items()]
        else:
            self._features = list(map(build_survey_features, self.sites))
            self._last_id = assign_ids(self._features)
            for features in self._features:
                extend_chainage(features, is_survey=True)

    @property
    def summary(self) -> dict[str, Any]:
        """Lengths and counts. `accuracy_m` is the error of the positions in WGS 84, or None if no error is known."""
        lines = [feature.properties for site in self._features for feature in site.lines.values()]
        lines = [line for line in lines if not is_underground(line)]
        nodes = [feature.properties for site in self._features for feature in site.nodes.values()]
        tag_counts = Counter(node["railway"] for node in nodes)
        inferred_m = sum(line["length_m"] * (1 - line["seen"]) for line in lines if line["seen"] is not None)
        area_km2 = round(sum(site.area.area for site in self.sites) / 1e6, 4)
        return {
            "track_km": round(sum(line["length_m"] for line in lines) / 1000, 3),
            "inferred_km": round(inferred_m / 1000, 3),
            "switches": tag_counts["switch"],
            "crossings": tag_counts["railway_crossing"],
            "ends": sum(node["end"] in ("buffer", "hidden") for node in nodes),
            "area_km2": self.source.summary.get("area_km2", area_km2) if self.source else area_km2,
            "accuracy_m": max((round(site.accuracy_m, 1) for site in self.sites if site.accuracy_m), default=None),
            "last_id": self._last_id,
        }

    def apply_reference(self, reference: File | Reference, layer: str | None = None) -> None:
        """Takes line names and chainage from `reference`.

        If it is an earlier map and this is a survey, unchanged features also take its ids and the user's columns.

        Args:
            reference: A .geojson, .gpkg, .shp, .osm or .osm.pbf file.
            layer: The layer that holds its tracks, if that is ambiguous.
        """
        reference = reference if isinstance(reference, Reference) else read_reference(Path(reference), layer)
        inherits_ids = reference.is_map and not self.source
        has_chainage = any(line.start_km is not None for line in reference.lines)
        has_milestones = any(point.tag == "milestone" for point in reference.points)
        # Distances along a register's tracks do not replace the kilometre values of a map.
        replaces_chainage = has_chainage or has_milestones or not self._previous.is_map
        for site, features in zip(self.sites, self._features):
            aligned = align_reference(site, reference)
            if inherits_ids:
                previous_features, _ = build_reference_features(aligned.reference, site.plane)
                inherit_properties(features, previous_features, aligned.shift_m)
            if aligned.chainage_index.lines and replaces_chainage:
                transfer_chainage(features, aligned.chainage_index, features.graph.edges, aligned.shift_m)
                extend_chainage(features, is_survey=not self.source)
        if inherits_ids:
            self._previous = reference
            self._last_id = assign_ids(self._features, reference.last_id)

    def save(self, file: File, crs: str | None = None) -> str:
        """Writes the map, and returns the CRS in which it was written.

        Args:
            file: A .geojson, .gpkg, .osm, .kml or .dxf file.
            crs: The output CRS, such as "EPSG:2056". The default is that of the network file that was read, or else
                WGS 84. A DXF file is always projected, by default like the imagery.
        """
        file = Path(file)
        if crs:
            check_output_crs(crs)
        layers = self._build_layers()
        default_crs = self.imagery_crs if file.suffix.lower() == ".dxf" else None
        if self.source and (self.source.is_map or file.suffix.lower() == ".dxf"):
            default_crs = self.source.crs
        output_crs = parse_crs(crs) if crs else select_output_crs(file, layers, default_crs)
        summary = self.summary
        output_accuracy_m = estimate_datum_accuracy_m(output_crs, shapely.get_coordinates(layers[1].geometries))
        summary["accuracy_m"] = max(summary["accuracy_m"] or 0, round(output_accuracy_m or 0, 1)) or None
        write_layers(file, layers, summary, output_crs, self._previous.template)
        return output_crs

    def _build_layers(self) -> list[Layer]:
        lines = [feature for site in self._features for feature in site.lines.values()]
        lines += self.source.other_lines if self.source else []
        points = [feature for site in self._features for feature in site.nodes.values()] + self._other_points
        tracks = map_layers.build_track_layer(_sort_by_id(lines), self._previous.line_fields)
        nodes = map_layers.build_node_layer(_sort_by_id(points), self._previous.point_fields)
        review = map_layers.build_review_layer(tracks, nodes, self.source.review if self.source else None)
        coverage = self.source.coverage if self.source else [_to_degrees(site) for site in self.sites]
        return [tracks, nodes, review, self._candidates, map_layers.build_coverage_layer(coverage)]

    def draw(self, file: File) -> None:
        """Writes an overview of the imagery, with the network on it, to an image `file`."""
        write_image(draw_overview(self.sites), Path(file))

    def compare(self, reference: File | Reference, layer: str | None = None) -> Comparison:
        """Returns what is missing, new or shifted against `reference`. The arguments are those of `apply_reference`."""
        reference = reference if isinstance(reference, Reference) else read_reference(Path(reference), layer)
        return compare_networks(self.sites, reference, self._candidates)

    def plan(
        self,
        file: File,
        along: Sequence[tuple[float, float]] = (),
        *,
        height_m: float = 40.0,
        offset_m: float = 0.0,
        launch: tuple[float, float] | None = None,
        dem: File | None = None,
        overlap_percent: float = 75.0,
    ) -> float:
        """Writes a mission that never reverses through a switch, and returns its length in metres.

        Args:
            file: A .plan file for QGroundControl, or a .kmz file for DJI.
            along: Positions as (longitude, latitude). One selects the whole track there, and two the route from the
                first to the second. With none, the network's longest route is flown.
            height_m: Above the terrain with `dem`, and otherwise above the launch point.
            offset_m: To the right of the track, in the direction of flight. Negative is to the left.
            launch: The take-off position as (longitude, latitude). The default is beside the route's start.
            dem: An elevation raster, for terrain following.
            overlap_percent: The forward overlap of the photos.
        """
        options = MissionOptions(along, height_m, offset_m, launch, Path(dem) if dem else None, overlap_percent)
        mission = plan_mission(self.sites, options)
        mission.save(Path(file))
        return mission.length_m


def _sort_by_id(features: list[Feature]) -> list[Feature]:
    """Features without an id come last."""
    return sorted(features, key=lambda feature: feature.properties.get("id") or float("inf"))


def _to_degrees(site: Site) -> shapely.Geometry:
    return shapely.transform(site.area, lambda points: site.plane.to_degrees(points @ (1, 1j)))
