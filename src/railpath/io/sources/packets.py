"""Demuxes and decodes a video stream: stream selection, seeking, and detection of damaged or missing packets."""

import time
from collections.abc import Iterable, Iterator
from itertools import chain

import av
from av.container import InputContainer
from av.stream import Disposition

from railpath.io.sources.pixel_values import MAX_PIXELS
from railpath.io.sources.timing import MAX_GAP_S

PREVIEW_DISPOSITIONS = Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
PROGRESSIVE_OR_UNKNOWN = (0, 1)
"""FFmpeg's field orders in which a packet is a complete frame."""
MAX_BUFFERED_PACKETS = 2000
"""Bounds the memory use if key frames are rare."""
POLL_INTERVAL_S = 0.005


def list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Returns the video streams except cover art and thumbnails, by descending resolution."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & PREVIEW_DISPOSITIONS
    ]
    return sorted(streams, key=_rank_stream)


def _rank_stream(stream: av.VideoStream) -> tuple[bool, int]:
    # Cover art does not always have its disposition set.
    is_single_frame = stream.frames == 1
    return is_single_frame, -stream.codec_context.width * stream.codec_context.height


def _demux_packets(container: InputContainer) -> Iterator[av.Packet]:
    """Retries on EAGAIN, which a macOS camera returns until its next frame is ready."""
    last_packet_time = time.monotonic()
    while True:
        try:
            for packet in container.demux():
                last_packet_time = time.monotonic()
                # PyAV ends each stream with an empty flush packet.
                if packet.size or packet.dts is not None:
                    yield packet
            return
        except av.BlockingIOError:
            if time.monotonic() - last_packet_time > (container.read_timeout or 0):
                raise
            time.sleep(POLL_INTERVAL_S)


class Decoder:
    """Decodes one stream. A damaged packet is skipped, and sets `is_damaged`."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, live: bool = False) -> None:
        self.is_damaged = False
        self._container = container
        self._stream = stream
        self._is_live = live
        self._formats = container.format.name.split(",")
        self._packet_count = 0
        self._end_s = 0.0
        self._first_stamp = stream.start_time
        # Frame threading adds latency.
        stream.codec_context.thread_type = "SLICE" if live else "AUTO"
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}

    @property
    def _has_valid_stamps(self) -> bool:
        """False if FFmpeg generates the timestamps, and for AVI with B-frames, which has them in decoding order."""
        if self._container.format.flags & av.format.Flags.no_timestamps.value:
            return False
        return not ("avi" in self._formats and self._stream.codec_context.has_b_frames)

    def get_stamp_s(self, video_frame: av.VideoFrame) -> float | None:
        """Returns the timestamp of `video_frame` in seconds from the stream's start, or None if it has none."""
        return (
            self._convert_to_seconds(video_frame.pts)
            if video_frame.pts is not None and self._has_valid_stamps
            else None
        )

    def _convert_to_seconds(self, stamp: int) -> float:
        return float((stamp - (self._first_stamp or 0)) * self._stream.time_base)

    def decode_frames(self, start_s: float = 0.0) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yields each frame with its index in the file, starting at a key frame shortly before `start_s`."""
        frame_index = 0
        stamps: list[int] = []
        packets = self._read_packets()
        is_progressive = self._stream.codec_context.field_order in PROGRESSIVE_OR_UNKNOWN
        if start_s and is_progressive and self._has_valid_stamps:
            frame_index = self._seek_key_frame(start_s)
            buffered_packets, stamps = self._skip_packets(packets, start_s, is_at_start=not frame_index)
            packets = chain(buffered_packets, packets)
        for video_frame in self._decode_packets(packets):
            if stamps:
                frame_index += sum(stamp < (video_frame.pts or 0) for stamp in stamps)
                stamps = []
            yield frame_index, video_frame
            frame_index += 1

    def is_truncated(self) -> bool:
        """Returns True if the header declares more data than was read. Call it after the last frame."""
        stream = self._stream
        if "mov" in self._formats:
            return self._packet_count < len(stream.index_entries)
        if "avi" in self._formats:
            declared_s = float(stream.frames * stream.time_base)
        elif {"matroska", "flv", "mxf"}.intersection(self._formats):
            declared_s = (self._container.duration or 0) / av.time_base
        else:
            return False
        # A packet's duration is optional.
        tolerance_s = 2.5 / float(stream.guessed_rate or 25)
        return self._end_s < declared_s - tolerance_s

    def _read_packets(self) -> Iterator[av.Packet]:
        last_packet = None
        try:
            # Audio packets count for the end time too, since the audio may be longer than the video.
            for packet in _demux_packets(self._container):
                stamp = max(packet.pts or 0, packet.dts or 0)
                end_stamp = stamp + (packet.duration or 0)
                end_s = float(end_stamp * (packet.time_base or 0))
                self._end_s = max(self._end_s, end_s)
                if packet.stream_index == self._stream.index:
                    # A CCTV recorder uses absolute timestamps, and declares no start time.
                    if self._first_stamp is None:
                        self._first_stamp = packet.pts
                    self._packet_count += 1
                    last_packet = packet
                    # An empty packet would flush the decoder.
                    if packet.size:
                        yield packet
        except av.FFmpegError:
            self.is_damaged = True
        # Only the last packet counts, since concatenating two complete MPEG-TS files also flags one.
        if last_packet is not None and last_packet.is_corrupt:
            self.is_damaged = True

    def _decode_packets(self, packets: Iterable[av.Packet]) -> Iterator[av.VideoFrame]:
        # A live decoder is not flushed, since its buffered frames are stale after a stall.
        for packet in chain(packets, [] if self._is_live else [None]):
            try:
                video_frames = self._stream.codec_context.decode(packet)
            except av.FFmpegError:
                self.is_damaged = True
                continue
            for video_frame in video_frames:
                self.is_damaged |= video_frame.is_corrupt
                yield video_frame

    def _seek_key_frame(self, start_s: float) -> int:
        """Seeks to before `start_s` if the index lists every frame, as in MP4. Returns the skipped frame count."""
        stream = self._stream
        index = stream.index_entries
        if "mov" not in self._formats or len(index) != stream.frames:
            return 0
        target = (stream.start_time or 0) + int(min(start_s / stream.time_base, stream.duration or 0))
        # Go back one more key frame, since frames that precede a key frame may be stored after it.
        target = max((self._probe_seek(target) or 0) - 1, stream.start_time or 0)
        key_frame_dts = self._probe_seek(target)
        self._container.seek(target, stream=stream)
        self._packet_count = (
            len(index) if key_frame_dts is None else index.search_timestamp(key_frame_dts, any_frame=True)
        )
        return sum(not index[position].is_discard for position in range(self._packet_count))

    def _probe_seek(self, target: int) -> int | None:
        """Returns the DTS of the key frame at which a seek to `target` ends."""
        self._container.seek(target, stream=self._stream)
        return next(self._container.demux(self._stream)).dts

    def _skip_packets(
        self, packets: Iterator[av.Packet], start_s: float, is_at_start: bool
    ) -> tuple[list[av.Packet], list[int]]:
        """Skips packets up to `start_s` without decoding them, while their timestamps are continuous.

        Returns the packets that must still be decoded, and the PTS of all packets read, which give frame indices.
        """
        buffered_packets: list[av.Packet] = []
        stamps: list[int] = []
        first_key_pts = None
        last_key_index = 0
        last_s = None
        for packet in packets:
            buffered_packets.append(packet)
            if packet.pts is None or len(buffered_packets) > MAX_BUFFERED_PACKETS:
                break
            if packet.dts is not None:
                if last_s is not None and not 0 <= self._convert_to_seconds(packet.dts) - last_s <= MAX_GAP_S:
                    break
                last_s = self._convert_to_seconds(packet.dts)
            if packet.is_keyframe:
                if self._convert_to_seconds(packet.pts) > start_s:
                    break
                first_key_pts = packet.pts if first_key_pts is None else first_key_pts
                # Two key frames are buffered, since with intra refresh a frame is complete only at the second.
                buffered_packets = buffered_packets[last_key_index:]
                last_key_index = len(buffered_packets) - 1
            # Packets before a file's first key frame produce no frames.
            is_shown = not is_at_start or (first_key_pts is not None and packet.pts >= first_key_pts)
            if is_shown and not packet.is_discard:
                stamps.append(packet.pts)
        return buffered_packets, stamps
