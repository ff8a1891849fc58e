import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from railpath.cli.options import Overwrite, RequiredView
from railpath.cli.terminal import print_message, track_progress
from railpath.errors import UsageError, require_extra
from railpath.io.files import check_outputs

ORTHOPHOTO_SIZE = (1600, 800)


def render(
    directory: Annotated[
        Path, Argument(help="Gets labels.jsonl, and images/ or ride.mp4; or a yard and network.geojson.")
    ],
    view: RequiredView,
    count: Annotated[int, Option(min=1, help="How many images.")] = 100,
    ride: Annotated[
        float | None, Option(min=0.04, max=600, metavar="SECONDS", help="Render one ride as video.")
    ] = None,
    speed: Annotated[
        float | None, Option(min=0, max=200, metavar="KM/H", help="Of the ride. Default: 43 (cab), 14 (overhead).")
    ] = None,
    orthophoto: Annotated[bool, Option("--orthophoto", help="Render a yard as a GeoTIFF, to map.")] = False,
    flight: Annotated[
        float | None, Option(min=4, max=600, metavar="SECONDS", help="Render a flight over a yard and back, to map.")
    ] = None,
    drift: Annotated[float, Option(min=0, max=100, metavar="METRES", help="Of the flight's GPS.")] = 0,
    size: Annotated[
        str | None,
        Option(metavar="WxH", help="Default: 800x448 (cab), 640x448 (overhead), 1600x800 (orthophoto)."),
    ] = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same scenes.")] = 0,
    materials: Annotated[
        Path | None, Option(help="A directory of photographs without rails, to use as textures.")
    ] = None,
    only: Annotated[str | None, Option(metavar="GROUP", help="Such as facing-switch, several-tracks or night.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Render images, a ride or a yard, with exact labels."""
    require_extra("render", "rendering", "numba")
    from railpath.render import writer
    from railpath.render.renderer import DEFAULT_SIZES, RIDE_RATE, Renderer

    if speed is not None and not ride:
        raise UsageError("--speed needs --ride")
    if orthophoto or flight:
        if view != "overhead" or ride or only or (orthophoto and flight):
            raise UsageError("--orthophoto and --flight each need --view overhead, and neither --ride nor --only")
        yard_size = _parse_size(size) if size else DEFAULT_SIZES[view] if flight else ORTHOPHOTO_SIZE
        _render_yard(directory, yard_size, seed, materials, flight, drift, overwrite)
        return
    width, height = _parse_size(size) if size else DEFAULT_SIZES[view]
    image_files = [directory / "ride.mp4"] if ride else directory.glob("images/*.jpg")
    camera_files = [directory / writer.CAMERA_FILE] if ride and view == "cab" else []
    check_outputs([directory / writer.LABELS, *image_files, *camera_files], overwrite)
    renderer = Renderer(view, (width, height), seed, materials)
    if ride:
        total = round(ride * RIDE_RATE)
        frame_indices = writer.write_ride(renderer, directory, total, None if speed is None else speed / 3.6)
    else:
        total = count
        frame_indices = writer.write_stills(renderer, directory, total, only)
    with track_progress("Rendering", total) as advance:
        for _ in frame_indices:
            advance()
    print_message(f"Wrote {total} {'frames' if ride else 'images'} and their labels to {directory}")


def _render_yard(
    directory: Path,
    size: tuple[int, int],
    seed: int,
    materials: Path | None,
    flight_s: float | None,
    drift_m: float,
    overwrite: bool,
) -> None:
    require_extra("map", "rendering a yard", "rasterio", "pyproj", "shapely")
    from railpath.render.flights import Flight
    from railpath.render.textures import Textures
    from railpath.render.yards import write_orthophoto

    network = directory / "network.geojson"
    files = [directory / name for name in (["flight.mp4", "flight.srt"] if flight_s else ["yard.tif"])]
    check_outputs([network, *files], overwrite)
    textures = Textures(materials, seed)
    if flight_s:
        flight = Flight.create_round_trip(seed, textures, flight_s)
        with track_progress("Rendering", len(flight.times_s)) as advance:
            for _ in flight.write_video(files[0], size):
                advance()
        flight.write_subtitles(files[1], drift_m)
        flight.yard.write_network(network)
    else:
        write_orthophoto(files[0], network, size, seed, textures)
    print_message(f"Wrote {files[0]}, and its true network to {network}")


def _parse_size(size: str) -> tuple[int, int]:
    sides = re.fullmatch(r"(\d+)[xX×](\d+)", size)
    if not sides or not all(32 <= int(side) <= 8192 for side in sides.groups()):
        raise UsageError(f"--size is {size}, but must be like 1280x720, with sides from 32 to 8192")
    return int(sides[1]), int(sides[2])
