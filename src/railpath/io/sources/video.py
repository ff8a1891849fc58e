"""Reads and writes video files, preserving their timestamps."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from railpath.errors import InputError
from railpath.geometry.resizing import resize_image
from railpath.io.files import write_atomically
from railpath.io.sources.frames import Frame
from railpath.io.sources.images import to_rgb
from railpath.io.sources.packets import Decoder, list_video_streams
from railpath.io.sources.timing import FULL_EXCERPT, MAX_GAP_S, Clock, Excerpt
from railpath.io.sources.truncation import is_truncated
from railpath.structures.arrays import Image, Size

CONTAINERS = (
    "mov,matroska,avi,mpeg,mpegts,asf,flv,ogg,mxf,dv,dhav,ivf,nut,rm,wtv,gif,"
    "h264,hevc,mpegvideo,m4v,mjpeg,obu,yuv4mpegpipe"
)
"""The allowed demuxers. Playlists are excluded, since they reference other files and hosts."""
FAST_UNSCALED_FORMATS = ("yuv420p", "yuvj420p")
"""FFmpeg converts these to RGB much faster without scaling."""
TIME_BASE = Fraction(1, 90_000)
FRAGMENTED_MP4_OPTIONS = {"movflags": "+hybrid_fragmented", "frag_duration": "1000000", "flush_packets": "1"}
"""Writes a fragmented MP4, which is playable after a power failure and is defragmented on close."""
MAX_PIXEL_ASPECT_RATIO = 4.0
"""Bounds the memory that a header's pixel aspect ratio can require."""


@contextmanager
def open_video(file: Path, name: str | None = None) -> Iterator[InputContainer]:
    """Opens a file that has a video stream. `name` replaces its path in error messages."""
    name = name or str(file)
    try:
        container = av.open(f"file:{file}", options={"protocol_whitelist": "file", "format_whitelist": CONTAINERS})
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except av.FFmpegError:
        raise InputError(
            f"{name}: not an image or video that railpath reads, or an MP4 cut off before its index"
        ) from None
    with container:
        if not list_video_streams(container):
            raise InputError(f"{name}: holds no video that railpath reads")
        yield container


def estimate_frame_count(file: Path, excerpt: Excerpt = FULL_EXCERPT) -> int:
    """Returns the number of frames in `excerpt` according to the header, or 0 if that is unknown."""
    if not file.is_file():
        return 0
    with suppress(InputError), open_video(file) as container:
        stream = list_video_streams(container)[0]
        rate = float(stream.average_rate or 25)
        total_count = stream.frames or (container.duration or 0) / av.time_base * rate
        excerpt_count = min(total_count, excerpt.end_s * rate) - excerpt.start_s * rate
        return max(math.ceil(round(excerpt_count) / excerpt.every), 0)
    return 0


def count_video_streams(file: Path) -> int:
    """Returns the number of video streams, excluding cover art and thumbnails."""
    if not file.is_file():
        return 0
    with suppress(InputError), open_video(file) as container:
        return len(list_video_streams(container))
    return 0


def read_video_comment(file: Path) -> str | None:
    """Returns the `comment` that `VideoWriter` stored, or None."""
    with suppress(InputError), open_video(file) as container:
        return container.metadata.get("comment") or container.metadata.get("COMMENT")
    return None


def _view_plane(plane: Any) -> Image:
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))


def _halve_frame(video_frame: av.VideoFrame) -> av.VideoFrame:
    half = av.VideoFrame(video_frame.width // 2, video_frame.height // 2, video_frame.format.name)
    half.colorspace = video_frame.colorspace
    half.color_range = video_frame.color_range
    for large_plane, small_plane in zip(video_frame.planes, half.planes):
        small_pixels = _view_plane(small_plane)
        cv2.resize(_view_plane(large_plane), small_pixels.shape[::-1], small_pixels)
    return half


class FrameConverter:
    """Wraps decoded video frames as `Frame`s, applying rotation and pixel aspect ratio."""

    def __init__(self, pixel_aspect: float = 1.0) -> None:
        self.pixel_aspect = pixel_aspect
        self._lock = threading.Lock()
        self._reformatter = lru_cache(maxsize=8)(lambda _: VideoReformatter())

    def create_frame(self, video_frame: av.VideoFrame, source: str, index: int, time: float) -> Frame:
        quarter_turns = round(video_frame.rotation / 90)
        pixel_format = "gray16le" if video_frame.format.name.startswith("gray1") else "rgb24"
        full_size = (video_frame.width, video_frame.height)
        is_fast = video_frame.format.name in FAST_UNSCALED_FORMATS

        def rotate_size(width: int, height: int) -> Size:
            return (height, width) if quarter_turns % 2 else (width, height)

        @cache
        def reformat_frame(size: Size) -> Image:
            planes = _halve_frame(video_frame) if is_fast and size != full_size else video_frame
            try:
                with self._lock:
                    return (
                        self._reformatter(size).reformat(planes, *size, pixel_format, interpolation="AREA").to_ndarray()
                    )
            except av.FFmpegError as error:
                raise InputError(f"{source}: frame {index} cannot be converted to RGB ({error.strerror})") from None

        def convert_image(size: Size) -> Image:
            requested_size = rotate_size(*size)
            half = (full_size[0] // 2, full_size[1] // 2)
            halves_evenly = full_size[0] % 4 == full_size[1] % 4 == 0
            fits_half_size = halves_evenly and requested_size[0] <= half[0] and requested_size[1] <= half[1]
            decoded_size = (half if fits_half_size else full_size) if is_fast else requested_size
            pixels = (
                reformat_frame(decoded_size)
                if decoded_size == requested_size
                else resize_image(reformat_frame(decoded_size), requested_size)
            )
            return to_rgb(np.rot90(pixels, quarter_turns))

        size = rotate_size(max(round(video_frame.width * self.pixel_aspect), 1), video_frame.height)
        return Frame(size, convert_image, source, index, round(time, 6))


def read_video(file: Path, start_s: float = 0.0, name: str | None = None) -> Iterator[Frame]:
    """Yields the frames from a key frame shortly before `start_s`. Damage raises InputError after the last one."""
    name = name or str(file)
    decoded_count = 0
    with open_video(file, name) as container:
        stream = list_video_streams(container)[0]
        decoder = Decoder(container, stream)
        converter = FrameConverter(min(float(stream.sample_aspect_ratio or 1), MAX_PIXEL_ASPECT_RATIO))
        clock = Clock(1 / float(stream.guessed_rate or 25))
        may_jump = container.format.flags & av.format.Flags.ts_discont.value
        for index, video_frame in decoder.decode_frames(start_s):
            time_s = clock.convert_stamp(decoder.get_stamp_s(video_frame), MAX_GAP_S if may_jump else math.inf)
            yield converter.create_frame(video_frame, name, index, time_s)
            decoded_count = index + 1
        if (
            decoder.is_damaged
            or not decoded_count
            or decoder.is_truncated()
            or is_truncated(file, container.format.name)
        ):
            raise InputError(f"{name}: the video is damaged or cut off; {decoded_count} frames could be read")


class VideoWriter:
    """Writes H.264 that browsers can play. All frames get the first frame's size, padded to even values."""

    def __init__(
        self, file: Path, quality: int = 23, preset: str = "superfast", comment: str = "", key_frame_every: int = 250
    ) -> None:
        self._file = file
        self._is_mp4 = file.suffix.lower() != ".mkv"
        self._container = av.open(f"file:{file}", "w", container_options=FRAGMENTED_MP4_OPTIONS if self._is_mp4 else {})
        if comment:
            self._container.metadata["comment"] = comment
        self._stream = self._container.add_stream("libx264", options={"preset": preset, "crf": str(quality)})
        self._stream.time_base = TIME_BASE
        self._encoder = self._stream.codec_context
        self._encoder.time_base = TIME_BASE
        self._encoder.max_b_frames = 0
        self._encoder.gop_size = key_frame_every
        self._encoder.thread_type = "AUTO"
        # OpenCV converts with BT.601. Without this tag, players would assume BT.709 for HD frames.
        self._encoder.colorspace = 6
        self._last_tick = -1

    def write(self, pixels: Image, time: float) -> None:
        encoder = self._encoder
        height, width = pixels.shape[:2]
        image = pixels
        if height % 2 or width % 2:
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._last_tick < 0:
            encoder.height, encoder.width = image.shape[:2]
        elif image.shape[:2] != (encoder.height, encoder.width):
            image = cv2.resize(image, (encoder.width, encoder.height))
        planes: Image = cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        self._last_tick = max(round(time / TIME_BASE), self._last_tick + 1)
        frame.pts = self._last_tick
        frame.time_base = TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._container:
            if self._last_tick >= 0:
                self._container.mux(self._stream.encode(None))
        if self._is_mp4 and self._last_tick >= 0 and self._file.is_file() and not self._file.is_symlink():
            # If there is no disk space for the copy, the original is still playable.
            with suppress(OSError):
                _move_index_to_start(self._file)


def _move_index_to_start(file: Path) -> None:
    """Rewrites an MP4 with its index first, for progressive playback."""
    with (
        write_atomically(file) as temporary_path,
        av.open(f"file:{file}") as source,
        av.open(f"file:{temporary_path}", "w", container_options={"movflags": "+faststart"}) as copy,
    ):
        copy.metadata.update(source.metadata)
        stream = copy.add_stream_from_template(source.streams.video[0])
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                copy.mux(packet)
