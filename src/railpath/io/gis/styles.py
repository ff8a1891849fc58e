"""Builds QGIS layer styles, as QML."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, tostring

from railpath.io.gis.layers import GeometryType

DEFAULT_COLOR = "#bbbbbb"
SYMBOL_CLASSES = {
    "LineString": ("line", "SimpleLine"),
    "Point": ("marker", "SimpleMarker"),
    "Polygon": ("fill", "SimpleFill"),
}


def build_style(geometry_type: GeometryType, expression: str, colors: Mapping[str, str]) -> str:
    """Returns a style that colors each feature by its category.

    Args:
        geometry_type: The layer's geometry type. A polygon is drawn as its outline.
        expression: A column name or a QGIS expression.
        colors: The "#rrggbb" color for each value of `expression`. Other values are gray.
    """
    root = Element("qgis", version="3.28.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=expression)
    categories = SubElement(renderer, "categories")
    symbols = SubElement(renderer, "symbols")
    symbol_type, symbol_class = SYMBOL_CLASSES[geometry_type]
    # The category with an empty value matches all other values.
    for index, (value, color) in enumerate({**colors, "": DEFAULT_COLOR}.items()):
        SubElement(categories, "category", value=value, label=value or "other", symbol=str(index), render="true")
        symbol = SubElement(symbols, "symbol", name=str(index), type=symbol_type, alpha="1")
        symbol_layer = SubElement(symbol, "layer", {"class": symbol_class, "enabled": "1"})
        options = SubElement(symbol_layer, "Option", type="Map")
        for name, text in _build_symbol_options(geometry_type, color).items():
            SubElement(options, "Option", name=name, value=text, type="QString")
    return tostring(root, "unicode")


def _build_symbol_options(geometry_type: GeometryType, color: str) -> dict[str, str]:
    """Sizes are in millimetres."""
    rgba = ",".join(map(str, [*bytes.fromhex(color[1:]), 255]))
    if geometry_type == "LineString":
        return {"line_color": rgba, "line_width": "0.6", "capstyle": "round"}
    if geometry_type == "Point":
        return {"name": "circle", "color": rgba, "outline_color": "0,0,0,255", "size": "2.6"}
    return {"style": "no", "outline_color": rgba, "outline_style": "dash", "outline_width": "0.3"}
