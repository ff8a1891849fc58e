from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from railpath.cli import mission_options, options
from railpath.cli.terminal import print_message, report_skipped, track_progress
from railpath.errors import InputError, UsageError
from railpath.io.files import UniqueNames, check_outputs

if TYPE_CHECKING:
    from railpath.applications.mapping.comparison import Comparison
    from railpath.applications.mapping.track_map import TrackMap
    from railpath.io.gis.reference import Reference

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff")


def map_command(
    inputs: Annotated[
        list[Path], Argument(help="Orthophotos, DJI videos, geotagged stills, directories of them, or a network file.")
    ],
    out: Annotated[Path | None, Option(metavar="FILE", help="The map, as .gpkg, .geojson, .osm, .kml or .dxf.")] = None,
    gauge: options.Gauge = 1.435,
    crs: Annotated[
        str | None, Option(metavar="EPSG:CODE", help="The reference system of inputs that have none, or no datum.")
    ] = None,
    out_crs: Annotated[
        str | None, Option(metavar="EPSG:CODE", help="The reference system of the map and its changes.")
    ] = None,
    draw: Annotated[Path | None, Option(metavar="FILE", help="Write an overview image with the network on it.")] = None,
    compare: Annotated[
        Path | None,
        Option(metavar="FILE", help="A register or an earlier map. The changes go beside --out, in NAME-changes."),
    ] = None,
    layer: Annotated[
        str | None, Option(metavar="NAME", help="The layer with the tracks, in --compare or else in the input.")
    ] = None,
    plan: mission_options.Plan = None,
    along: mission_options.Along = None,
    height: mission_options.Height = 40,
    offset: mission_options.Offset = 0,
    launch: mission_options.Launch = None,
    dem: mission_options.Dem = None,
    overlap: mission_options.Overlap = 75,
    model: Annotated[str, Option(metavar="NAME|FILE", help="compact, or a compact overhead model's file.")] = "compact",
    device: options.Device = "cpu",
    ray: Annotated[
        str | None, Option(metavar="[ADDRESS]", help="Distribute the windows over a Ray cluster, or a local one.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Map the track network in orthophotos or flights.

    An interrupted run over orthophotos resumes when the same command is given again.
    """
    # Imported first, since it reports a missing extra.
    import_module("railpath.applications.mapping")
    from railpath.applications.mapping.mapper import map_tracks
    from railpath.applications.mapping.mission import plan_mission
    from railpath.applications.mapping.output_locks import lock_outputs
    from railpath.geospatial.survey_inputs import list_input_files
    from railpath.io.gis.crs import check_output_crs
    from railpath.io.gis.features import INPUT_SUFFIXES, MAP_SUFFIXES, check_output_format
    from railpath.io.gis.reference import read_reference

    # All validation precedes the detection, which can take hours.
    is_network_input = all(source.suffix.lower() in INPUT_SUFFIXES for source in inputs)
    if not out and not (is_network_input and (plan or draw) and not compare and not out_crs):
        raise UsageError("give --out, such as --out network.gpkg")
    if out:
        check_output_format(out, out_crs, MAP_SUFFIXES)
    if out_crs:
        check_output_crs(out_crs)
    if draw and draw.suffix.lower() not in IMAGE_SUFFIXES:
        raise UsageError(f"{draw}: the overview is an image, so its name must end in .png or .jpg")
    if layer and not compare and not is_network_input:
        raise UsageError("--layer selects a layer of --compare or of a network file, and neither is given")
    mission_settings = mission_options.parse_mission_options(plan, along, height, offset, launch, dem, overlap)
    change_files = _get_change_files(out, overwrite) if out and compare else []
    outputs = [*filter(None, [out, draw, plan]), *change_files]
    if len({file.resolve() for file in outputs}) < len(outputs):
        raise UsageError("two outputs have the same name")
    input_files = list_input_files([*inputs, *filter(None, [compare, dem])])

    with lock_outputs(outputs):
        check_outputs(outputs, overwrite, input_files)
        reference = read_reference(compare, layer, crs) if compare else None
        journal = out.with_name(f".{out.name}.journal") if out else None
        network = map_tracks(
            inputs,
            gauge_m=gauge,
            crs=crs,
            layer=None if compare else layer,
            model=model,
            device=device,
            ray=ray,
            journal=journal,
            progress=track_progress,
        )
        _apply_references(network, out, reference)
        output_crs = network.save(out, out_crs) if out else None
        _report_map(network, out, output_crs)
        if draw:
            network.draw(draw)
        if reference:
            comparison = network.compare(reference)
            for file in change_files:
                comparison.save(file, output_crs)
            _report_changes(comparison, change_files)
        if plan and mission_settings:
            mission = plan_mission(network.sites, mission_settings)
            mission.save(plan)
            for message in mission.describe(plan):
                print_message(message)
        # Removed last, so that a mission that cannot be planned can be retried without detecting again.
        if journal:
            journal.unlink(missing_ok=True)


def _get_change_files(out: Path, overwrite: bool) -> list[Path]:
    """Maps of one name in two formats would share a CSV, so the second gets a number."""
    stem = f"{out.stem}-changes"
    csv_file = UniqueNames(out.parent).reserve_path(stem, ".csv", lambda file: overwrite or not file.exists())
    return [out.with_stem(stem), csv_file]


def _apply_references(network: TrackMap, out: Path | None, reference: Reference | None) -> None:
    """A survey takes its ids from the map that it is compared with, or else from the one that it overwrites."""
    from railpath.io.gis.reference import read_reference

    is_map_reference = bool(reference and reference.is_map)
    if out and not network.source and not is_map_reference:
        # The output may not exist, or not be readable.
        with suppress(InputError):
            if (previous := read_reference(out)).is_map:
                network.apply_reference(previous)
    if reference and not (network.source and is_map_reference):
        network.apply_reference(reference)


def _report_map(network: TrackMap, out: Path | None, output_crs: str | None) -> None:
    from railpath.io.gis.crs import describe_crs, is_wgs84

    summary = network.summary
    if network.left_out:
        print_message(f"Skipped {len(network.left_out)}: no georeference or position, such as {network.left_out[0]}")
    for warning in network.warnings:
        print_message(warning)
    destination = f"; the map is in {out}" if out else ""
    if output_crs and not is_wgs84(output_crs):
        destination += f", in {describe_crs(output_crs)}"
    if not summary["track_km"]:
        print_message(f"No track was found in {summary['area_km2']:g} km²{destination}")
        return
    counts = ", ".join(f"{name} {summary[name]}" for name in ("switches", "crossings", "ends"))
    inferred = f", of which {summary['inferred_km']:.3f} km inferred" if summary["inferred_km"] else ""
    print_message(f"{summary['track_km']:.3f} km of track{inferred}; {counts}{destination}")
    if summary["accuracy_m"]:
        is_flight = not network.source and not network.imagery_crs
        cause = "the drone's GPS and heading" if is_flight else "the input's datum"
        print_message(f"Positions in WGS 84 are accurate to about {summary['accuracy_m']:.2g} m, limited by {cause}")


def _report_changes(comparison: Comparison, files: list[Path]) -> None:
    figures = comparison.figures
    texts = {name: "n/a" if value is None else f"{value:.3f}" for name, value in figures.items()}
    report_skipped({f"{reason}, in the reference": count for reason, count in comparison.skipped.items()})
    if not figures["recorded_km"]:
        print_message("The reference has no track within the imagery")
    if shift_m := comparison.shift_m:
        components = f"{shift_m.real:+.2f} m east, {shift_m.imag:+.2f} m north"
        print_message(
            f"The whole map is shifted {abs(shift_m):.2f} m from the reference ({components}), which is not a change"
        )
    print_message(
        "Length precision {length_precision}, recall {length_recall}; "
        "switch precision {switch_precision}, recall {switch_recall}; APLS {apls}".format_map(texts)
    )
    lengths = "{missing_km} km missing, {new_km} km new, {shifted_km} km shifted".format_map(texts)
    print_message(f"{lengths}; they are in {' and '.join(map(str, files))}")
    if comparison.unverified_tracks.features or comparison.unverified_switches.features:
        differences = (
            f"{texts['unverified_km']} km of track and {len(comparison.unverified_switches.features)} switches"
        )
        print_message(
            f"{differences} differ where the track was hidden or unclear; they are unverified, and not changes"
        )
