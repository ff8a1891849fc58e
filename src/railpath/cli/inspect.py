from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from railpath.cli import options
from railpath.cli.terminal import print_message, track_progress
from railpath.defaults import HALF_WIDTH_M


def inspect_command(
    map_file: Annotated[
        Path, Argument(metavar="MAP", help="The tracks: a map of `railpath map`, a register or an OSM extract.")
    ],
    imagery: Annotated[list[Path], Argument(help="Orthophotos, DJI videos, geotagged stills, or directories of them.")],
    out: Annotated[Path, Option(metavar="DIRECTORY", help="For the page, the findings and the strips.")],
    before: Annotated[
        list[Path] | None, Option(metavar="IMAGERY", help="An earlier survey to compare with. Repeatable.")
    ] = None,
    half_width: Annotated[
        float, Option(metavar="METRES", help="Of the clearance, from the centerline. At most 5.")
    ] = HALF_WIDTH_M,
    gauge: options.Gauge = 1.435,
    layer: Annotated[str | None, Option(metavar="NAME", help="The map's layer that holds the tracks.")] = None,
    crs: Annotated[
        str | None, Option(metavar="EPSG:CODE", help="The reference system of inputs that name none.")
    ] = None,
    out_crs: Annotated[
        str | None, Option(metavar="EPSG:CODE", help="Of the findings. By default the map's, or else the imagery's.")
    ] = None,
    model: Annotated[
        str, Option(metavar="NAME|FILE", help="compact, or a model that `railpath train` wrote.")
    ] = "compact",
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
) -> None:
    """List what is on the tracks of a map, by line and kilometre.

    Finds objects, vegetation, standing vehicles and hidden stretches, and with --before what changed.
    """
    from railpath.applications.inspection.api import inspect_tracks
    from railpath.applications.inspection.findings import KIND_COLORS
    from railpath.applications.inspection.report import open_output_directory
    from railpath.io.gis.crs import parse_crs

    # Invalid options are rejected before the imagery is processed.
    open_output_directory(out, overwrite)
    if out_crs:
        parse_crs(out_crs)
    inspection = inspect_tracks(
        map_file,
        imagery,
        before=before,
        half_width_m=half_width,
        gauge_m=gauge,
        layer=layer,
        crs=crs,
        model=model,
        device=device,
        progress=track_progress,
    )
    page = inspection.save(out, crs=out_crs, overwrite=overwrite)
    summary = inspection.summary
    for warning in inspection.warnings:
        print_message(warning)
    counts = ", ".join(f"{kind} {summary[kind]}" for kind in KIND_COLORS if kind != "changed" or before)
    print_message(
        f"{summary['inspected_km']:.3f} km of track, of which {summary['occluded_km']:.3f} km not visible; {counts}"
    )
    print_message(f"Open {page}")
