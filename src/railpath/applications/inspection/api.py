"""`inspect_tracks`: opens the map, the imagery and the networks, and runs the inspection."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Protocol

import shapely

from railpath.applications.inspection.inspector import Inspector, ProgressFactory
from railpath.applications.inspection.registration import BlockMeasurer
from railpath.applications.inspection.report import Inspection
from railpath.applications.inspection.surveys import Survey
from railpath.defaults import HALF_WIDTH_M
from railpath.errors import InputError, UsageError
from railpath.geometry.camera import validate_gauge
from railpath.geometry.polylines import STANDARD_GAUGE_M
from railpath.geospatial.survey_inputs import MapInputs, collect_survey_inputs, open_imagery
from railpath.geospatial.track_lines import read_track_lines
from railpath.inference.detector import Detector
from railpath.inference.obstruction_segmenter import ObstructionSegmenter
from railpath.io.formats.annotations import sanitize_filename
from railpath.io.gis.crs import is_wgs84
from railpath.io.gis.plane import compute_geodesic_length_m
from railpath.io.gis.reference import Reference, TrackLine

MAX_HALF_WIDTH_M = 5.0
MIN_COMPARED_FRACTION = 0.9

type File = str | os.PathLike[str]


class SavableMap(Protocol):
    """Such as the result of `map_tracks`."""

    def save(self, file: File) -> object: ...


def inspect_tracks(
    map: File | SavableMap,
    imagery: File | Iterable[File],
    *,
    before: File | Iterable[File] | None = None,
    half_width_m: float = HALF_WIDTH_M,
    gauge_m: float = STANDARD_GAUGE_M,
    layer: str | None = None,
    crs: str | None = None,
    model: str | Path = "compact",
    device: str = "cpu",
    progress: ProgressFactory = lambda title, total: nullcontext(lambda: None),
) -> Inspection:
    """Finds objects, vegetation, standing vehicles, hidden stretches and changes along the tracks of a map.

    Args:
        map: A map file, a register, an OpenStreetMap extract, or the result of `map_tracks`.
        imagery: Orthophotos, or a drone's videos and stills: files and directories.
        before: The imagery of an earlier survey. Only with it are there `changed` findings.
        half_width_m: Of the clearance, from the centerline.
        gauge_m: The track gauge.
        layer: The map's layer that holds the tracks.
        crs: The reference system of inputs that name none, such as "EPSG:25832".
        model: "compact", or a model that `railpath train` wrote.
        device: "cpu" or "cuda".
        progress: Called as `with progress(title, total) as advance`, and then `advance()` after each step.

    Example:
        railpath.inspect_tracks("yard.gpkg", "2026.tif", before="2025.tif").save("report")
    """
    validate_gauge(gauge_m, "gauge_m")
    if not 0.5 <= half_width_m <= MAX_HALF_WIDTH_M:
        raise UsageError(f"the half width is {half_width_m:g}, but must be from 0.5 to {MAX_HALF_WIDTH_M:g} m")
    with TemporaryDirectory(prefix="railpath-") as temporary_directory:
        if isinstance(map, str | os.PathLike):
            map_file = Path(map)
        else:
            map_file = Path(temporary_directory, "map.gpkg")
            map.save(map_file)
        reference = read_track_lines(map_file, layer, crs)
        inputs = [_collect_imagery(files, crs) for files in ([imagery, before] if before else [imagery])]
        result = Inspection(inputs[0].tiles[0].crs if is_wgs84(reference.crs) and inputs[0].tiles else reference.crs)
        result.page_data["title"] = sanitize_filename(map_file.name)
        detector = Detector("overhead", model, device=device)
        surveys = []
        for survey_inputs in inputs:
            sites, warnings = open_imagery(survey_inputs, gauge_m, detector, Path(mkdtemp(dir=temporary_directory)))
            surveys.append(Survey(sites))
            result.warnings += warnings
        current = surveys[0]
        previous = surveys[1] if before else None
        lines = _select_covered_lines(reference, current, previous)
        measurer = BlockMeasurer(current, previous, detector, gauge_m)
        segmenter = ObstructionSegmenter("overhead", detector.bundle, device)
        Inspector(result, (current, previous), measurer, segmenter, half_width_m, progress).inspect_lines(lines)
    _report_omissions(result, reference, lines)
    return result


def _collect_imagery(files: File | Iterable[File], crs: str | None) -> MapInputs:
    return collect_survey_inputs(
        [Path(file) for file in ([files] if isinstance(files, str | os.PathLike) else files)], crs
    )


def _select_covered_lines(reference: Reference, current: Survey, before: Survey | None) -> list[TrackLine]:
    lines = [line for line in reference.lines if current.intersects(shapely.LineString(line.degrees))]
    if not lines:
        raise InputError(f"{reference.file}: has no surface track within the imagery")
    if before and not any(before.intersects(shapely.LineString(line.degrees)) for line in lines):
        raise InputError("the earlier survey covers none of the tracks in the current one")
    return lines


def _report_omissions(result: Inspection, reference: Reference, inspected_lines: list[TrackLine]) -> None:
    """Adds the lengths of track that were not inspected or not compared, with a warning for each."""

    def measure_km(lines: list[TrackLine]) -> float:
        return sum(compute_geodesic_length_m(line.degrees) for line in lines) / 1000

    outside_km = round(measure_km(reference.lines) - measure_km(inspected_lines), 3)
    tunnel_km = round(measure_km(reference.tunnels), 3)
    result.measurements |= {"outside_km": outside_km, "tunnel_km": tunnel_km}
    for length_km, reason in ((outside_km, "outside the imagery"), (tunnel_km, "in tunnels")):
        if length_km:
            result.warnings.append(f"Not inspected: {length_km:.3f} km of track {reason}")
    result.warnings += [f"Left out of the map: {count} {reason}" for reason, count in reference.skipped.items()]
    compared_km = result.measurements["compared_km"]
    inspected_km = measure_km(inspected_lines)
    if compared_km is not None and compared_km < MIN_COMPARED_FRACTION * inspected_km:
        result.warnings.append(
            f"Not compared: {inspected_km - compared_km:.3f} km of track, where a survey has no imagery"
            " or the two could not be registered"
        )
