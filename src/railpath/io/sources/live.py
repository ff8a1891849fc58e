"""Cameras and network streams. A thread decodes continuously, and the consumer gets only the latest frame."""

import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

import av
from av.container import InputContainer

from railpath.errors import InputError, redact_url
from railpath.io.sources.connections import SCHEMES, describe_error, open_connection
from railpath.io.sources.frames import Frame
from railpath.io.sources.packets import Decoder, list_video_streams
from railpath.io.sources.video import FrameConverter

STALL_TIMEOUT_S = 3.0
"""The read timeout after which the receiver reconnects."""
FIRST_FRAME_TIMEOUT_S = 10.0
"""The timeout for the first frame."""
READ_TIMEOUT_S = 30.0
"""The timeout for each later frame, including reconnections."""
RETRY_INTERVAL_S = 0.25


class _ReceivedFrame(NamedTuple):
    video_frame: av.VideoFrame
    frame_index: int
    time_s: float
    arrived: float
    connection: int
    stamp_s: float | None


class _Receiver(threading.Thread):
    def __init__(self, address: str) -> None:
        super().__init__(daemon=True)
        self.address = address
        self.failure_reason = "it sent no image"
        self.stop_event = threading.Event()
        self.condition = threading.Condition()
        self.latest: _ReceivedFrame | None = None
        self._frame_count = 0
        self._connection = -1
        self._start_time: float | None = None

    def run(self) -> None:
        while not self.stop_event.is_set():
            try:
                with open_connection(self.address, STALL_TIMEOUT_S) as container:
                    self._receive_frames(container)
                self.failure_reason = "the stream ended or stalled"
            except av.FFmpegError as error:
                self.failure_reason = describe_error(error)
            self.stop_event.wait(RETRY_INTERVAL_S)

    def _receive_frames(self, container: InputContainer) -> None:
        streams = list_video_streams(container)
        if not streams:
            return
        decoder = Decoder(container, streams[0], live=True)
        self._connection += 1
        offset_s = None
        for _, video_frame in decoder.decode_frames():
            now = time.monotonic()
            self._start_time = self._start_time or now
            elapsed_s = now - self._start_time
            stamp_s = decoder.get_stamp_s(video_frame)
            clock_s = now if stamp_s is None else stamp_s
            # The stream's clock restarts at each connection, and may jump.
            if offset_s is None or abs(clock_s + offset_s - elapsed_s) > STALL_TIMEOUT_S:
                offset_s = elapsed_s - clock_s
            with self.condition:
                self.latest = _ReceivedFrame(
                    video_frame, self._frame_count, clock_s + offset_s, now, self._connection, stamp_s
                )
                self.condition.notify()
            self._frame_count += 1
            if self.stop_event.is_set():
                return


def read_live(address: str) -> Iterator[Frame]:
    name = redact_url(address)
    if "://" in address and address.partition("://")[0] not in SCHEMES:
        raise InputError(f"{name}: a stream's address must begin with one of {', '.join(SCHEMES)}")
    converter = FrameConverter()
    timeout_s = FIRST_FRAME_TIMEOUT_S
    receiver = _Receiver(address)
    receiver.start()
    try:
        while True:
            with receiver.condition:
                receiver.condition.wait_for(lambda: receiver.latest, timeout_s)
                latest = receiver.latest
                receiver.latest = None
            if latest is None:
                raise InputError(f"{name}: no frame for {timeout_s:g} s ({receiver.failure_reason})")
            timeout_s = READ_TIMEOUT_S
            frame = converter.create_frame(latest.video_frame, name, latest.frame_index, latest.time_s)
            frame.arrival_time = latest.arrived
            frame.connection = latest.connection
            frame.stamp_s = latest.stamp_s
            yield frame
    finally:
        receiver.stop_event.set()
        receiver.join(STALL_TIMEOUT_S + 1)
