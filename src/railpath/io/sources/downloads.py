"""Video files at HTTP URLs. Unlike live streams, they are downloaded and read completely."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from av.container import InputContainer

from railpath.errors import InputError, redact_url
from railpath.io.sources.connections import describe_error, open_connection
from railpath.io.sources.frames import Frame
from railpath.io.sources.live import FIRST_FRAME_TIMEOUT_S, READ_TIMEOUT_S, RETRY_INTERVAL_S
from railpath.io.sources.video import read_video


def is_video_file(url: str) -> bool:
    """Returns True if `url` has a content length or a duration, and False if it is a live stream."""
    deadline = time.monotonic() + FIRST_FRAME_TIMEOUT_S
    while True:
        try:
            with open_connection(url, FIRST_FRAME_TIMEOUT_S) as container:
                return _is_finite(container)
        except av.FFmpegError as error:
            if not isinstance(error, ConnectionError) or time.monotonic() > deadline:
                raise InputError(f"{redact_url(url)}: {describe_error(error)}") from None
        time.sleep(RETRY_INTERVAL_S)


def _is_finite(container: InputContainer) -> bool:
    if container.format.name in ("mpjpeg", "mjpeg"):
        # An MJPEG camera may declare any content length.
        return False
    if (container.size or 0) > 0:
        return True
    if "mov" in container.format.name:
        # A live MP4 declares the duration of its first fragment, but no frame count.
        return any(stream.frames for stream in container.streams.video)
    return (container.duration or 0) > 0


def read_video_url(url: str, start_s: float = 0.0) -> Iterator[Frame]:
    """Downloads to a temporary file, since most MP4s have their index at the end and many servers cannot seek."""
    name = redact_url(url, is_file=True)
    with TemporaryDirectory(prefix="railpath-") as directory:
        file = Path(directory, "video")
        try:
            _download_file(url, file)
        except av.FFmpegError as error:
            raise InputError(f"{name}: the download failed ({describe_error(error)})") from None
        except OSError as error:
            raise InputError(f"{name}: cannot be kept in {directory} ({error.strerror})") from None
        yield from read_video(file, start_s, name)


def _download_file(url: str, file: Path) -> None:
    # FFmpeg downloads it, so that passwords and proxies work as they do for streams.
    options = {"raw_packet_size": str(2**20)}
    with av.open(url, format="data", options=options, timeout=READ_TIMEOUT_S) as source, file.open("wb") as stream:
        for packet in source.demux():
            stream.write(bytes(packet))
