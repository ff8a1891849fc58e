"""Restricts GDAL to local files. A raster can refer to other files, and GDAL would fetch any URL among them."""

from pathlib import Path
from xml.etree.ElementTree import ParseError

import rasterio
from defusedxml import DefusedXmlException, ElementTree

from railpath.errors import InputError

DRIVERS = {
    b"II*\0": "GTiff",
    b"MM\0*": "GTiff",
    b"II+\0": "GTiff",
    b"MM\0+": "GTiff",
    b"\xff\xd8\xff": "JPEG",
    b"\x89PNG": "PNG",
    b"RIFF": "WEBP",
    b"BM": "BMP",
    b"\0\0\0\x0cjP": "JP2OpenJPEG",
    b"<VRTDataset": "VRT",
    b"<?xml": "VRT",
}
"""The driver for each file signature. GDAL's other drivers include clients of map servers and databases."""
FILE_NAME_TAGS = ("sourcefilename", "sourcedataset", "dempath")
SETTINGS = {
    # If a URL is not caught by `list_raster_files`, these two settings fail the request before it connects.
    # The second does not apply to the hosts that the environment lists in no_proxy.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "none://none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    # The default block cache is 5% of the machine's memory.
    "GDAL_CACHEMAX": 64 * 2**20,
    "GDAL_MAX_DATASET_POOL_SIZE": 32,
}


def create_offline_environment() -> rasterio.Env:
    """Returns the context manager that must enclose every use of a raster, in the thread that uses it."""
    return rasterio.Env(**SETTINGS)


def detect_driver(file: Path) -> str | None:
    with file.open("rb") as stream:
        header = stream.read(64).removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((driver for magic, driver in DRIVERS.items() if header.startswith(magic)), None)


def list_raster_files(raster: Path) -> list[Path]:
    """Returns `raster` with its overviews, masks and sources, recursively. Raises unless all are local rasters."""
    visited: dict[Path, None] = {}
    pending = [raster]
    while pending:
        file = pending.pop()
        if file.resolve() in visited:
            continue
        visited[file.resolve()] = None
        driver = detect_driver(file)
        if not driver:
            raise InputError(f"{file}: not a GeoTIFF, VRT, JPEG, JPEG 2000, PNG, WebP or BMP")
        sidecars = (file.with_name(file.name + suffix) for suffix in (".ovr", ".OVR", ".msk", ".MSK"))
        pending += filter(Path.is_file, sidecars)
        pending += _list_vrt_sources(file) if driver == "VRT" else []
    return list(visited)


def _list_vrt_sources(vrt: Path) -> list[Path]:
    try:
        root = ElementTree.parse(vrt).getroot()
    except (ParseError, DefusedXmlException) as error:
        raise InputError(f"{vrt}: not a well-formed VRT ({error})") from None
    if root.tag != "VRTDataset":
        raise InputError(f"{vrt}: is XML, but no VRT")
    sources = []
    for element in root.iter():
        if element.tag.lower() in FILE_NAME_TAGS:
            name = (element.text or "").strip()
            is_relative = {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1"
            source = vrt.resolve().parent / name if is_relative else Path(name)
            if "://" in name or name.startswith("/vsi"):
                raise InputError(f"{vrt}: names a URL or an archive as a source; railpath reads only local files")
            if not source.is_file():
                raise InputError(f"{vrt}: its source {name} does not exist")
            sources.append(source)
    return sources
