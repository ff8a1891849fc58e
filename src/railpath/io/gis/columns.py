"""Interprets the columns of a register or the tags of OpenStreetMap, whose names and spellings vary."""

import json
import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from railpath.io.gis.layers import Properties

ID_COLUMNS = ("id", "track_id", "asset_id", "@id", "osm_id", "full_id", "uuid", "globalid", "objectid", "gid", "fid")
LINE_COLUMNS = (
    *("line", "line_name", "line_id", "line_no", "line_ref", "line_code", "linie", "strecke", "ligne", "code_ligne"),
    *("elr", "route", "ref", "name"),
)
START_WORDS = "start|from|begin|von|anfang|anf|van|debut"
END_WORDS = "end|to|bis|ende|tot|fin"
CHAINAGE_WORDS = "km|pk|chainage|m"
POSITION_COLUMNS = ("railway:position:exact", "railway:position", "km", "pk", "kilometre", "kilometer")
FALSE_VALUES = ("", "no", "n", "false", "f", "0", "0.0", "none", "nein", "non")
HSTORE_PAIR = re.compile(r'"((?:[^"\\]|\\.)*)"=>"((?:[^"\\]|\\.)*)"')


def flatten_tags(properties: Properties) -> Properties:
    """Returns `properties` with the OSM tags that Overpass or GDAL nested in one value as keys of their own."""
    flattened = dict(properties)
    for key in ("tags", "other_tags", "all_tags"):
        tags = flattened.get(key)
        if isinstance(tags, str):
            text = tags
            tags = dict(HSTORE_PAIR.findall(text)) or None
            with suppress(ValueError):
                tags = json.loads(text)
        if isinstance(tags, dict):
            del flattened[key]
            flattened |= {name: value for name, value in tags.items() if flattened.get(name) is None}
    return flattened


def get_value(properties: Properties, *names: str) -> Any:
    """Returns the first value that is neither null nor empty. Column names are case-insensitive."""
    for key in _find_keys(tuple(properties), names):
        if properties[key] not in (None, ""):
            return properties[key]
    return None


@lru_cache(maxsize=4096)
def _find_keys(keys: tuple[str, ...], names: tuple[str, ...]) -> list[str]:
    """Cached, since the rows of a layer have the same keys."""
    return [key for name in names for key in keys if key.lower() == name]


def get_tag(properties: Properties, *names: str) -> str:
    """Returns a value spelled as an OSM tag, such as "light_rail" for "Light Rail", or "" if there is none."""
    value = get_value(properties, *names)
    return "" if value is None else re.sub(r"[\s-]+", "_", str(value).strip().lower())


def parse_number(value: Any) -> float | None:
    """Accepts a decimal comma, and the first of several values separated by semicolons."""
    with suppress(ValueError):
        number = float(str(value).split(";")[0].replace(",", "."))
        return number if math.isfinite(number) else None
    return None


def parse_km(value: Any) -> float | None:
    """Also accepts kilometres plus metres, as in "12+345"."""
    kilometres, has_metres, metres = str(value).partition("+")
    if has_metres and (whole := parse_number(kilometres)) is not None and (rest := parse_number(metres)) is not None:
        return whole + rest / 1000
    return parse_number(value)


def parse_chainage(properties: Properties, length_m: float) -> tuple[float, float] | None:
    """Returns the kilometre values at a line's first and last vertex, from columns such as `km_from` and `km_to`."""
    start_column, end_column = (_find_chainage_column(properties, words) for words in (START_WORDS, END_WORDS))
    if not start_column or not end_column:
        return None
    start, end = (parse_km(properties[column]) for column in (start_column, end_column))
    if start is None or end is None:
        return None
    # Without "km" in the name, the unit is whichever fits the line's length better.
    is_in_metres = "km" not in start_column.lower() and abs(end - start) > length_m / math.sqrt(1000)
    return (start / 1000, end / 1000) if is_in_metres else (start, end)


def _find_chainage_column(properties: Properties, side_words: str) -> str | None:
    return next(
        (key for key in _find_chainage_keys(tuple(properties), side_words) if properties[key] is not None), None
    )


@lru_cache(maxsize=4096)
def _find_chainage_keys(keys: tuple[str, ...], side_words: str) -> list[str]:
    pattern = re.compile(f"(?i)({side_words})[_ ]?({CHAINAGE_WORDS})|({CHAINAGE_WORDS})[_ ]?({side_words})")
    return list(filter(pattern.fullmatch, keys))


def parse_gauge_m(properties: Properties) -> float | None:
    """OpenStreetMap and most registers give millimetres."""
    gauge = parse_number(get_value(properties, "gauge_m", "gauge", "gauge_mm", "spurweite"))
    return gauge / 1000 if gauge and gauge > 100 else gauge


def is_underground(properties: Properties) -> bool:
    if get_tag(properties, "tunnel"):
        return get_tag(properties, "tunnel") not in FALSE_VALUES
    is_below_ground = (parse_number(get_value(properties, "layer")) or 0) < 0
    is_subway = get_tag(properties, "railway", "fclass") == "subway"
    return get_tag(properties, "location") in ("underground", "tunnel") or (is_subway and is_below_ground)


def is_covered(properties: Properties) -> bool:
    return get_tag(properties, "covered") not in FALSE_VALUES


def parse_ranges_m(text: Any) -> list[tuple[float, float]]:
    """Parses ranges along a line, such as "12.5..30.0 55.0..60.2"."""
    return [(float(start), float(end)) for start, end in re.findall(r"(\d+\.?\d*)\.\.(\d+\.?\d*)", str(text))]


def format_ranges_m(ranges_m: list[tuple[float, float]]) -> str | None:
    return " ".join(f"{start:.1f}..{end:.1f}" for start, end in ranges_m) or None
