"""Classifies the input files of a survey, and opens them as imagery."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from railpath.errors import InputError, UsageError
from railpath.geospatial.flight.survey import build_flight_mosaics
from railpath.geospatial.imagery import Imagery, check_resolution
from railpath.geospatial.orthophoto import group_orthophotos
from railpath.inference.detector import Detector
from railpath.io.gis.crs import parse_crs
from railpath.io.gis.features import INPUT_SUFFIXES
from railpath.io.gis.offline import detect_driver, list_raster_files
from railpath.io.gis.rasters import RasterTile, open_raster
from railpath.io.sources.directories import IMAGE_SUFFIXES, VIDEO_SUFFIXES, list_files
from railpath.io.telemetry.geotags import read_still_pose
from railpath.io.telemetry.pose import Pose
from railpath.io.telemetry.subtitles import FlightLog, read_flight_log

RASTER_SUFFIXES = IMAGE_SUFFIXES | {".vrt", ".jp2"}


@dataclass
class MapInputs:
    tiles: list[RasterTile] = field(default_factory=list)
    stills: dict[Path, Pose] = field(default_factory=dict)
    videos: dict[Path, FlightLog] = field(default_factory=dict)
    networks: list[Path] = field(default_factory=list)
    left_out: list[Path] = field(default_factory=list)
    """Images that have neither a georeference nor a position."""


def list_survey_files(source: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    files = list_files(source, RASTER_SUFFIXES | VIDEO_SUFFIXES) if source.is_dir() else [source]
    if not files:
        raise InputError(f"{source}: holds no orthophotos, stills or videos")
    return files


def list_input_files(sources: Sequence[Path]) -> list[Path]:
    """Returns the files of `sources`, with the overviews, masks and VRT sources that their rasters refer to."""
    files = [file for source in sources for file in list_survey_files(source)]
    rasters = [file for file in files if file.suffix.lower() in RASTER_SUFFIXES and detect_driver(file)]
    return files + [file for raster in rasters for file in list_raster_files(raster)]


def collect_survey_inputs(sources: list[Path], crs: str | None) -> MapInputs:
    """Reads every georeference and flight log first, so that an error in the last file does not end a long run."""
    inputs = MapInputs()
    for source in sources:
        files = list_survey_files(source)
        skipped_files = [file for file in files if not _add_file(inputs, file, crs)]
        # A directory of tiles often holds a preview too.
        if len(skipped_files) == len(files):
            raise InputError(
                f"{skipped_files[0]}: has no georeference or telemetry;"
                " a map needs a GeoTIFF, a world file or a GPS position"
            )
        inputs.left_out += skipped_files
    kinds = {"orthophotos": inputs.tiles, "flights": inputs.stills or inputs.videos, "maps": inputs.networks}
    present_kinds = [kind for kind, files in kinds.items() if files]
    if len(present_kinds) != 1:
        names = " and ".join(present_kinds) or "no input"
        raise UsageError(f"got {names}, but a map is made from one kind of input; map them separately")
    if crs and inputs.tiles and not any(_has_crs(tile, parse_crs(crs)) for tile in inputs.tiles):
        raise UsageError(
            f"{inputs.tiles[0].file}: names a reference system other than --crs {crs}, which is only for files"
            " without one; the map's own system is set with --out-crs"
        )
    return inputs


def _has_crs(tile: RasterTile, crs: str) -> bool:
    """Compares coordinates, since the same CRS has many spellings."""
    return bool(np.allclose(tile.compute_outline(crs), tile.compute_outline(tile.crs), rtol=1e-8))


def _add_file(inputs: MapInputs, file: Path, crs: str | None) -> bool:
    """Returns False for an image that has neither a georeference nor a position."""
    suffix = file.suffix.lower()
    if suffix == ".srt":
        raise UsageError(f"{file}: give the video; its subtitles are found beside it")
    if suffix in (".kml", ".dxf", ".csv"):
        raise UsageError(f"{file}: {suffix} is only an output format; give a .gpkg, .geojson, .shp or .osm file")
    if suffix in INPUT_SUFFIXES:
        inputs.networks.append(file)
    elif suffix not in RASTER_SUFFIXES:
        inputs.videos[file] = read_flight_log(file)
    elif tile := open_raster(file, crs):
        inputs.tiles.append(tile)
    elif suffix in IMAGE_SUFFIXES and (pose := read_still_pose(file)):
        inputs.stills[file] = pose
    else:
        return False
    return True


def open_imagery(
    inputs: MapInputs,
    gauge_m: float,
    detector: Detector,
    temporary_directory: Path,
    on_keyframe: Callable[[], None] = lambda: None,
) -> tuple[Sequence[Imagery], list[str]]:
    """Returns the imagery of each connected region, and messages that count any skipped frames.

    Only flights use `detector` and `temporary_directory`, which must outlive the imagery.
    """
    if inputs.networks:
        raise UsageError(f"{inputs.networks[0]}: is a network file, but imagery is needed")
    if not inputs.tiles:
        return build_flight_mosaics(inputs.stills, inputs.videos, detector, gauge_m, temporary_directory, on_keyframe)
    for tile in inputs.tiles:
        check_resolution(tile.file, tile.metres_per_px, gauge_m)
    return group_orthophotos(inputs.tiles), []
