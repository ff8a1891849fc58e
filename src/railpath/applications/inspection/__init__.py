"""Inspects the tracks of a map in overhead imagery: what is on them, and what changed since an earlier survey."""

from railpath.errors import require_extra

require_extra("map", "inspection", "pyogrio", "pyproj", "rasterio", "shapely")
