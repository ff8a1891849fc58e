"""Detects truncation in the containers whose FFmpeg demuxers treat it as a normal end of file."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

GIF_EXTENSION = 0x21
GIF_IMAGE = 0x2C
GIF_TRAILER = 0x3B
JPEG_START = b"\xff\xd8\xff"
JPEG_END = b"\xff\xd9"
OGG_END_OF_STREAM = 0x04
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
MATROSKA_SEGMENT = bytes.fromhex("18538067")
MAX_HEADER_BYTES = 1 << 20


def is_truncated(file: Path, format_name: str) -> bool:
    """Returns True if `file` ends before its structure does. `format_name` is the name of FFmpeg's demuxer."""
    is_complete = _COMPLETENESS_TESTS.get(format_name)
    if is_complete is None or not file.is_file():
        return False
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return not is_complete(data)
        except IndexError, struct.error:
            return True


def _has_gif_trailer(data: mmap.mmap) -> bool:
    def get_palette_bytes(flags: int) -> int:
        return 3 << ((flags & 7) + 1) if flags & 0x80 else 0

    offset = 13 + get_palette_bytes(data[10])
    while (block_type := data[offset]) in (GIF_EXTENSION, GIF_IMAGE):
        offset += 2 if block_type == GIF_EXTENSION else 11 + get_palette_bytes(data[offset + 9])
        while data[offset]:
            offset += 1 + data[offset]
        offset += 1
    return block_type == GIF_TRAILER


def _has_complete_last_jpeg(data: mmap.mmap) -> bool:
    return data.rfind(JPEG_END) > data.rfind(JPEG_START)


def _has_complete_last_y4m_frame(data: mmap.mmap) -> bool:
    first_offset = data.find(b"\nFRAME") + 1
    second_offset = data.find(b"FRAME\n", first_offset + 1)
    return second_offset < 0 or (len(data) - first_offset) % (second_offset - first_offset) == 0


def _has_ogg_end_page(data: mmap.mmap) -> bool:
    offset = data.rfind(b"OggS\0")
    body_offset = offset + 27 + data[offset + 26]
    is_complete = body_offset + sum(data[offset + 27 : body_offset]) <= len(data)
    return is_complete and bool(data[offset + 5] & OGG_END_OF_STREAM)


def _has_declared_asf_size(data: mmap.mmap) -> bool:
    offset = data.find(ASF_FILE_PROPERTIES, 0, MAX_HEADER_BYTES)
    # A broadcast declares the size 0.
    return offset < 0 or struct.unpack_from("<Q", data, offset + 40)[0] <= len(data)


def _has_declared_matroska_size(data: mmap.mmap) -> bool:
    offset = data.find(MATROSKA_SEGMENT, 0, MAX_HEADER_BYTES) + len(MATROSKA_SEGMENT)
    # An EBML integer has one leading zero bit for each further byte. All value bits set means an unknown size.
    byte_count = 9 - data[offset].bit_length()
    unknown_size = (1 << 7 * byte_count) - 1
    size = int.from_bytes(data[offset : offset + byte_count]) & unknown_size
    return size == unknown_size or offset + byte_count + size <= len(data)


_COMPLETENESS_TESTS: dict[str, Callable[[mmap.mmap], bool]] = {
    "gif": _has_gif_trailer,
    "mjpeg": _has_complete_last_jpeg,
    "yuv4mpegpipe": _has_complete_last_y4m_frame,
    "ogg": _has_ogg_end_page,
    "asf": _has_declared_asf_size,
    "matroska,webm": _has_declared_matroska_size,
}
