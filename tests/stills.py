"""Writes geotagged stills with DJI's metadata."""

from PIL import ExifTags, Image

GPS = ExifTags.GPS


def write_still(file, image, position, hemispheres=("E", "N"), xmp=None):
    """`position` and `hemispheres` have the longitude first. A hemisphere of None omits its tag."""
    gps = {GPS.GPSLongitude: to_sexagesimal(position[0]), GPS.GPSLatitude: to_sexagesimal(position[1])}
    gps |= {tag: text for tag, text in zip((GPS.GPSLongitudeRef, GPS.GPSLatitudeRef), hemispheres) if text is not None}
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = gps
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    attributes = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in (xmp or {}).items())
    Image.fromarray(image).save(file, exif=exif, quality=90, xmp=f"<rdf:Description {attributes}/>".encode())
    return file


def to_sexagesimal(degrees):
    minutes, seconds = divmod(abs(float(degrees)) * 3600, 60)
    return minutes // 60, minutes % 60, round(seconds, 4)
