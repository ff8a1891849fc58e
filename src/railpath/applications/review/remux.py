"""Copies part of a video, without re-encoding it, to a file in which browsers can seek to every frame."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.bitstream import BitStreamFilterContext
from av.container import InputContainer

from railpath.applications.review.footage_search import TIME_TOLERANCE_S
from railpath.io.sources.frames import Frame
from railpath.io.sources.packets import PROGRESSIVE_OR_UNKNOWN, list_video_streams
from railpath.io.sources.timing import MAX_GAP_S
from railpath.io.sources.video import MAX_PIXEL_ASPECT_RATIO, FrameConverter, open_video

SUFFIX_BY_CODEC = {"h264": ".mp4", "vp9": ".mp4", "av1": ".mp4", "vp8": ".webm"}
"""The codecs that browsers play."""
PLAYABLE_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
IDR_SLICE = re.compile(rb"\x00\x00\x01[\x25\x45\x65]")
MAX_IDR_INTERVAL_S = 5.0
"""Chromium cannot seek to an H.264 key frame that is not an IDR frame, so rare IDR frames make seeking slow."""
LAST_FRAME_DURATION_S = 0.04


@dataclass(frozen=True)
class PacketRange:
    """Consecutive packets of a video stream, starting at a key frame."""

    suffix: str
    first_index: int
    """The number of packets before the range."""
    pts: np.ndarray
    """The presentation timestamp of each packet, in decoding order."""
    key_pts: set[int]
    """The timestamps at which decoding can start."""
    times: np.ndarray
    """`pts` in seconds from the start of the video."""

    def truncate_after(self, end_s: float) -> PacketRange:
        """Returns the packets before the first one that is presented after `end_s`."""
        count = int(np.append(self.times > end_s, True).argmax())
        return replace(self, pts=self.pts[:count], times=self.times[:count])


def find_packet_range(file: Path, start_s: float, end_s: float) -> PacketRange | None:
    """Returns the packets needed to decode from `start_s` to `end_s`; None if browsers cannot play them in sync."""
    with open_video(file) as container:
        stream = list_video_streams(container)[0]
        suffix = _get_playable_suffix(container, stream)
        if not suffix:
            return None
        start_pts = stream.start_time or 0
        time_base_s = float(stream.time_base or 0)
        allows_discontinuity = container.format.flags & av.format.Flags.ts_discont.value
        is_h264 = stream.codec_context.codec.canonical_name == "h264"
        annex_b = BitStreamFilterContext("h264_mp4toannexb", stream) if is_h264 else None
        pts = array("q")
        key_pts: set[int] = set()
        first_index = 0
        key_time_s = -np.inf
        decode_time_s = None
        for index, packet in enumerate(_iterate_packets(container)):
            packet_pts = packet.pts
            if packet_pts is None:
                return None
            time_s = (packet_pts - start_pts) * time_base_s
            if packet.dts is not None:
                step_s = (packet.dts - start_pts) * time_base_s - (decode_time_s or 0.0)
                if allows_discontinuity and decode_time_s is not None and not 0 <= step_s <= MAX_GAP_S:
                    break
                decode_time_s = (packet.dts - start_pts) * time_base_s
                if decode_time_s > end_s:
                    break
            if packet.is_keyframe and (not annex_b or _is_idr(packet, annex_b)):
                if time_s <= start_s or not key_pts:
                    pts = array("q")
                    key_pts = set()
                    first_index = index
                key_pts.add(packet_pts)
                key_time_s = time_s
            elif packet.is_keyframe and time_s - key_time_s > MAX_IDR_INTERVAL_S:
                return None
            pts.append(packet_pts)
    if not key_pts or len(np.unique(pts)) < len(pts) or min(pts) < pts[0]:
        return None
    return PacketRange(suffix, first_index, np.array(pts), key_pts, (np.array(pts) - start_pts) * time_base_s)


def _get_playable_suffix(container: InputContainer, stream: av.VideoStream) -> str | None:
    codec = stream.codec_context
    lacks_timestamps = container.format.flags & av.format.Flags.no_timestamps.value
    if lacks_timestamps or (container.format.name == "avi" and codec.has_b_frames):
        return None
    if codec.pix_fmt not in PLAYABLE_PIXEL_FORMATS or codec.field_order not in PROGRESSIVE_OR_UNKNOWN:
        return None
    return SUFFIX_BY_CODEC.get(codec.codec.canonical_name)


def _iterate_packets(container: InputContainer) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(list_video_streams(container)[0]) if packet.size)


def _is_idr(packet: av.Packet, annex_b: BitStreamFilterContext) -> bool:
    return any(IDR_SLICE.search(bytes(part)) for part in annex_b.filter(packet))


def copy_packets(file: Path, packet_range: PacketRange, output_file: Path) -> None:
    """The copy starts at time 0, since browsers disagree on any other start time."""
    output_pts = packet_range.pts - packet_range.pts[0]
    sorted_pts = np.sort(output_pts)
    # Chromium seeks by decoding timestamp. At a variable frame rate it overshoots the requested frame, unless every
    # key frame has the same delay between decoding and presentation.
    output_dts = sorted_pts - (sorted_pts - output_pts).max()
    with open_video(file) as container, av.open(f"file:{output_file}", "w") as output:
        stream = list_video_streams(container)[0]
        output_stream = output.add_stream_from_template(stream, opaque=True)
        durations = np.append(np.diff(sorted_pts), np.ceil(LAST_FRAME_DURATION_S / float(stream.time_base or 1)))
        packets = islice(_iterate_packets(container), packet_range.first_index, None)
        for pts, dts, duration, packet in zip(output_pts, output_dts, durations, packets):
            packet.is_keyframe = packet.pts in packet_range.key_pts
            packet.pts = int(pts)
            packet.dts = int(dts)
            packet.duration = int(duration)
            packet.stream = output_stream
            output.mux(packet)


def read_copied_frame(file: Path, time_s: float) -> Frame | None:
    """Returns None if the frame is corrupt. A copy's index is reliable, so decoding starts at the last key frame."""
    with open_video(file) as container, suppress(av.FFmpegError):
        stream = list_video_streams(container)[0]
        stream.codec_context.thread_type = "AUTO"
        time_base_s = float(stream.time_base or 1)
        min_pts = (time_s - TIME_TOLERANCE_S) / time_base_s
        container.seek(int((time_s + TIME_TOLERANCE_S) / time_base_s), stream=stream)
        for packet in container.demux(stream):
            is_before = packet.pts is not None and packet.pts < min_pts
            stream.codec_context.skip_frame = "NONREF" if is_before else "DEFAULT"
            for video_frame in stream.codec_context.decode(packet):
                if (video_frame.pts or 0) >= min_pts:
                    converter = FrameConverter(min(float(stream.sample_aspect_ratio or 1), MAX_PIXEL_ASPECT_RATIO))
                    return None if video_frame.is_corrupt else converter.create_frame(video_frame, str(file), 0, time_s)
    return None
