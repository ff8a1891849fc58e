"""Maps a track network from orthophotos or flights."""

from railpath.errors import require_extra

require_extra("map", "mapping", "rasterio", "pyproj", "shapely", "pyogrio")
