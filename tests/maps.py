"""Small rasters and networks for the mapping tests."""

import json

import numpy as np
import rasterio
import shapely
from rasterio.transform import Affine

from railpath.io.gis.plane import Plane

UTM = "EPSG:32632"
PLANE = Plane(9.0, 47.0)


def north_up(x=0, y=0, pixel_m=0.15):
    """The transform of a sheet that begins at a pixel of the test area."""
    return Affine(pixel_m, 0, 600_000 + x * pixel_m, 0, -pixel_m, 5_200_000 - y * pixel_m)


def write_raster(file, image, transform=None, crs=UTM, driver="GTiff", **options):
    file.parent.mkdir(exist_ok=True)
    height, width, count = image.shape
    layout = (width, height, count, crs, transform or north_up(), image.dtype)
    with rasterio.open(file, "w", driver, *layout, **options) as raster:
        raster.write(np.moveaxis(image, 2, 0))
    return file


def write_vrt(file, source, size, relative=1):
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{band}"><SimpleSource>'
        f'<SourceFilename relativeToVRT="{relative}">{source}</SourceFilename><SourceBand>{band}</SourceBand>'
        "</SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    file.write_text(
        f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{','.join(map(str, north_up().to_gdal()))}</GeoTransform>{bands}</VRTDataset>"
    )
    return file


def degrees(*points_m):
    return PLANE.to_degrees(np.array(points_m, complex)).tolist()


def write_network(file, *lines_m, tag="rail"):
    """Each line is a list of metres east + i × metres north."""
    geometries = [{"type": "LineString", "coordinates": degrees(*line)} for line in lines_m]
    features = [{"type": "Feature", "properties": {"railway": tag}, "geometry": geometry} for geometry in geometries]
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return file


def features_of(file, shape):
    return [feature for feature in json.loads(file.read_text())["features"] if feature["geometry"]["type"] == shape]


def lines_m(file):
    lines = [np.array(feature["geometry"]["coordinates"]) for feature in features_of(file, "LineString")]
    return shapely.MultiLineString([PLANE.to_metres(line)[:, None].view(float) for line in lines])
