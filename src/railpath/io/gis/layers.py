"""Vector features in memory, independent of any file format."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely

from railpath.structures.arrays import Array

type Properties = dict[str, Any]
type GeometryType = Literal["LineString", "Point", "Polygon", "Unknown"]


class Feature(NamedTuple):
    geometry: shapely.Geometry
    properties: Properties


@dataclass
class Layer:
    """A table of features, in WGS 84 degrees unless `crs` is set."""

    name: str
    geometry_type: GeometryType
    fields: Mapping[str, type]
    """The type of each column: str, int, float, bool, date or datetime. Dates are held as ISO 8601 text."""
    features: list[Feature] = field(default_factory=list)
    style: str | None = None
    """A QGIS style, as QML."""
    is_auxiliary: bool = False
    """Whether the layer only annotates the others. A single-table format stores it separately or omits it."""
    crs: str | None = None

    def add(self, degrees: Array, properties: Properties) -> None:
        """Appends a point from a longitude and a latitude, or a line from (N, 2) of them."""
        self.features.append(Feature(getattr(shapely, self.geometry_type)(degrees), properties))

    @property
    def geometries(self) -> np.ndarray:
        return np.array([feature.geometry for feature in self.features], object)

    def replace_geometries(self, geometries: Iterable[shapely.Geometry]) -> list[Feature]:
        """Returns the features with other geometries."""
        return [Feature(geometry, feature.properties) for geometry, feature in zip(geometries, self.features)]


def infer_fields(rows: Iterable[Properties]) -> dict[str, type]:
    """Returns the narrowest column type that holds all the values of each key."""
    value_types: dict[str, set[type]] = {}
    for row in rows:
        for name, value in row.items():
            types = value_types.setdefault(name, set())
            if value is not None:
                is_overflow = isinstance(value, int) and value.bit_length() > 63
                types.add(str if is_overflow else type(value))
    candidates: dict[type, set[type]] = {bool: {bool}, int: {int}, float: {int, float}}
    return {
        name: next((field_type for field_type, allowed in candidates.items() if types and types <= allowed), str)
        for name, types in value_types.items()
    }
