"""The options of `map --plan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from railpath.errors import UsageError

if TYPE_CHECKING:
    from railpath.applications.mapping.mission import MissionOptions

Plan = Annotated[
    Path | None, Option(metavar="FILE.plan|.kmz", help="Write a mission for QGroundControl (.plan) or DJI (.kmz).")
]
Along = Annotated[
    list[str] | None,
    Option(metavar="LAT,LON", help="Once: fly the track here. Twice: from here to there. Else the longest route."),
]
Height = Annotated[
    float, Option(metavar="METRES", help="Of the mission: above the terrain with --dem, else above the launch point.")
]
Offset = Annotated[float, Option(metavar="METRES", help="Of the mission, to the right of the track.")]
Launch = Annotated[
    str | None, Option(metavar="LAT,LON", help="Where the drone takes off. By default, beside the route's start.")
]
Dem = Annotated[Path | None, Option(metavar="FILE", help="An elevation raster, for the mission to follow the terrain.")]
Overlap = Annotated[float, Option(metavar="PERCENT", help="The forward overlap of the mission's photos.")]


def parse_mission_options(
    plan: Path | None,
    along: list[str] | None,
    height: float,
    offset: float,
    launch: str | None,
    dem: Path | None,
    overlap: float,
) -> MissionOptions | None:
    """Validates all that does not depend on the map, so that an error precedes the mapping. None without `plan`."""
    from railpath.applications.mapping.mission import MissionOptions, get_mission_writer
    from railpath.io.gis.elevation import ElevationModel

    if not plan:
        for name, value in {"--along": along, "--launch": launch, "--dem": dem}.items():
            if value:
                raise UsageError(f"{name} is an option of --plan, which is not given")
        return None
    get_mission_writer(plan)
    if dem:
        ElevationModel.open(dem)
    positions = [_parse_position("--along", text) for text in along or []]
    launch_position = _parse_position("--launch", launch) if launch else None
    return MissionOptions(positions, height, offset, launch_position, dem, overlap)


def _parse_position(option_name: str, text: str) -> tuple[float, float]:
    """Returns (longitude, latitude) from LAT,LON, the order in which maps and ground stations show them."""
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        raise UsageError(f"{option_name} is {text}, but must be like 46.3195,7.9881") from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise UsageError(f"{option_name} is {text}, but must be a latitude and then a longitude, in degrees")
    return longitude, latitude
