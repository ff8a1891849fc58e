"""Readers and writers of georeferenced rasters and vector features. They need the `map` extra."""

import os

# conda's PROJ downloads datum grids by default. The copies of PROJ in rasterio and pyogrio have no other switch.
os.environ["PROJ_NETWORK"] = "OFF"
