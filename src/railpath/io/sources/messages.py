"""Decodes ROS image messages."""

import io
from typing import Any

import cv2
import numpy as np

from railpath.errors import InputError
from railpath.io.sources.images import open_image, read_image, read_image_size, to_rgb
from railpath.structures.arrays import Image, Size

BAYER_CONVERSIONS = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "rgb8": ("u1", 3, None),
    "rgba8": ("u1", 4, None),
    "rgb16": ("u2", 3, None),
    "rgba16": ("u2", 4, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "bgr16": ("u2", 3, cv2.COLOR_BGR2RGB),
    "bgra16": ("u2", 4, cv2.COLOR_BGRA2RGB),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc4": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "16uc3": ("u2", 3, cv2.COLOR_BGR2RGB),
    "mono8": ("u1", 1, None),
    "8uc1": ("u1", 1, None),
    "mono16": ("u2", 1, None),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "nv12": ("u1", 1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": ("u1", 1, cv2.COLOR_YUV2RGB_NV21),
    **{f"bayer_{name}8": ("u1", 1, conversion) for name, conversion in BAYER_CONVERSIONS.items()},
    **{f"bayer_{name}16": ("u2", 1, conversion) for name, conversion in BAYER_CONVERSIONS.items()},
}
"""Encoding → dtype, channel count, and OpenCV's conversion to RGB."""
CODECS = {
    "h264": "h264",
    "x264": "h264",
    "h265": "hevc",
    "x265": "hevc",
    "hevc": "hevc",
    "vp9": "vp9",
    "av1": "libdav1d",
}
"""Substring of a message's format → FFmpeg's decoder."""


def _is_raw(message: Any) -> bool:
    return hasattr(message, "step")


def _get_format(message: Any) -> str:
    return (message.format if hasattr(message, "format") else message.encoding).lower()


def get_video_codec(message: Any) -> str | None:
    """Returns the decoder's name if `message` is a video packet, else None."""
    return next((codec for word, codec in CODECS.items() if word in _get_format(message)), None)


def get_stamp_ns(message: Any) -> int:
    """Returns the capture time in nanoseconds, or 0 if the driver did not set it."""
    stamp = message.header.stamp if hasattr(message, "header") else message.timestamp
    return stamp.sec * 10**9 + stamp.nanosec


def get_image_size(message: Any) -> Size:
    return (message.width, message.height) if _is_raw(message) else read_image_size(io.BytesIO(message.data))


def decode_image(message: Any) -> Image:
    return _decode_raw_image(message) if _is_raw(message) else _decode_compressed_image(message)


def _decode_raw_image(message: Any) -> Image:
    if _get_format(message) not in ENCODINGS:
        raise InputError(f"the encoding {message.encoding!r} is not one of {', '.join(ENCODINGS)}")
    dtype_code, channels, conversion = ENCODINGS[_get_format(message)]
    dtype = np.dtype((">" if getattr(message, "is_bigendian", False) else "<") + dtype_code)
    row_bytes = message.width * channels * dtype.itemsize
    # In NV12 and NV21, height / 2 chroma rows follow the luma rows.
    row_count = message.height * 3 // 2 if _get_format(message).startswith("nv") else message.height
    rows = message.data.reshape(row_count, message.step)[:, :row_bytes]
    values = np.ascontiguousarray(rows).view(dtype).astype(dtype_code, copy=False)
    values = values.reshape(row_count, message.width, channels)
    return to_rgb(values if conversion is None else cv2.cvtColor(values, conversion))


def _decode_compressed_image(message: Any) -> Image:
    pixels = read_image(io.BytesIO(message.data))
    bayer_pattern = _get_format(message).partition("bayer_")[2][:4]
    if bayer_pattern not in BAYER_CONVERSIONS:
        return pixels
    # Some drivers demosaic before compression, but keep the Bayer format name.
    with open_image(io.BytesIO(message.data)) as image:
        is_bayer = len(image.getbands()) == 1
    return cv2.cvtColor(pixels[..., 0], BAYER_CONVERSIONS[bayer_pattern]) if is_bayer else pixels
