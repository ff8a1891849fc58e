"""Decides which layers and features of a reference file are tracks, and which points are railway nodes."""

import re
from pathlib import Path

import shapely

from railpath.errors import InputError, UsageError
from railpath.io.gis.columns import get_tag, get_value
from railpath.io.gis.layers import Layer, Properties

TRACK_TAGS = ("rail", "tram", "light_rail", "narrow_gauge", "subway", "funicular", "preserved", "disused")
"""OpenStreetMap's values of `railway` where rails lie."""
OTHER_RAILWAY_TAGS = (
    *("abandoned", "razed", "dismantled", "proposed", "construction", "platform", "platform_edge", "station", "no"),
    *("monorail", "miniature", "turntable", "traverser"),
)
NODE_TAGS = ("switch", "railway_crossing", "buffer_stop", "milestone")
NON_RAILWAY_KEYS = (
    *("highway", "waterway", "aerialway", "aeroway", "barrier", "power", "building", "man_made", "natural"),
    *("landuse", "boundary", "leisure", "amenity", "public_transport"),
)
OSM_ID_COLUMNS = ("osm_id", "@id", "full_id")
CLASS_COLUMNS = ("type", "kind", "class", "category")
NON_TRACK_CLASSES = ("fence", "wall", "road", "platform", "cable", "ditch")
TRACK_LAYER_NAME = re.compile(
    r"(.* )?(track|rail(way|road)?|tram(way)?|siding|gleis|voie|spoor|sporen|binari|via)(s|e|o)?"
    r"( ?(cent(er|re) ?lines?|axis|axes|achsen?|lines?|network|netz|links?))?"
)
"""Matches `tracks` and `rail_centerlines`, but not `rail_fences` or `tracks_planned`."""
NODE_LAYER_NAMES = {
    "switch": re.compile(r"(.* )?(switch(es)?|turnouts?|weichen?|aiguill(es?|ages?)|wissels?)( points?)?"),
    "buffer_stop": re.compile(r"(.* )?(buffers?( ?stops?)?|prellb(ock|oecke))"),
    "railway_crossing": re.compile(r"(.* )?(diamonds?( crossings?)?|railway crossings?)"),
    "milestone": re.compile(r"(.* )?(mile ?(stones?|posts?)|(km|kilomet(re|er)) ?(posts?|points?|marks?))"),
}


def select_line_layers(file: Path, layers: list[Layer], requested_name: str | None) -> list[Layer]:
    """Returns the layers that hold tracks: the requested one, the only one, or those with a track's name or tags."""
    line_layers = [layer for layer in layers if (shapely.get_dimensions(layer.geometries) == 1).any()]
    names = ", ".join(layer.name for layer in line_layers) or "none"
    if requested_name is not None:
        selected = [layer for layer in line_layers if layer.name.casefold() == requested_name.casefold()]
        if not selected:
            raise UsageError(f"{file}: has no line layer named {requested_name}; its line layers are: {names}")
        return selected
    if len(line_layers) < 2:
        return line_layers
    selected = [
        layer
        for layer in line_layers
        if TRACK_LAYER_NAME.fullmatch(_normalize_name(layer.name)) or _has_railway_tags(layer, TRACK_TAGS)
    ]
    if not selected:
        raise InputError(f"{file}: has the line layers {names}; name the one with the tracks, as in --layer NAME")
    return selected


def list_exclusion_reasons(layer: Layer, is_map: bool) -> list[str | None]:
    """Returns, for each feature, why it is no track, or None if it is one.

    Args:
        layer: A layer from `select_line_layers`.
        is_map: Whether railpath wrote the file. A line that a user added to a map needs no `railway` value.
    """
    # A register's `railway` column may hold something else, such as the operator.
    is_tagged = _has_railway_tags(layer, TRACK_TAGS + OTHER_RAILWAY_TAGS)
    return [find_exclusion_reason(feature.properties, is_tagged, is_map) for feature in layer.features]


def find_exclusion_reason(properties: Properties, is_tagged: bool, is_map: bool) -> str | None:
    tag = get_railway_tag(properties)
    if is_map:
        return f"railway={tag}" if tag in OTHER_RAILWAY_TAGS + NON_TRACK_CLASSES else None
    if tag and is_tagged:
        return None if tag in TRACK_TAGS else f"railway={tag}"
    if key := next((key for key in NON_RAILWAY_KEYS if get_value(properties, key)), None):
        return f"a {key} tag"
    if column := next((column for column in CLASS_COLUMNS if get_tag(properties, column) in NON_TRACK_CLASSES), None):
        return f"{column}={get_tag(properties, column)}"
    # In a register, a null is a cell that was not filled in. In OpenStreetMap, it means that the way is no railway.
    has_column = any(key.lower() == "railway" for key in properties)
    if is_tagged and (not has_column or get_value(properties, *OSM_ID_COLUMNS)):
        return "no railway tag"
    return None


def get_railway_tag(properties: Properties) -> str:
    """Geofabrik's Shapefiles name the column `fclass`."""
    return get_tag(properties, "railway", "fclass")


def get_node_tag(properties: Properties, layer_name: str) -> str | None:
    """Returns one of NODE_TAGS, from a point's own tag or else from the name of its layer."""
    if tag := get_railway_tag(properties):
        return tag if tag in NODE_TAGS else None
    name = _normalize_name(layer_name)
    return next((tag for tag, pattern in NODE_LAYER_NAMES.items() if pattern.fullmatch(name)), None)


def _has_railway_tags(layer: Layer, tags: tuple[str, ...]) -> bool:
    return any(get_railway_tag(feature.properties) in tags for feature in layer.features)


def _normalize_name(name: str) -> str:
    """Returns the words of a layer name in lower case, without digits."""
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)).lower()
