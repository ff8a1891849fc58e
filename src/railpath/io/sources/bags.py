"""Camera topics of ROS 1 and ROS 2 bags and MCAP files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import av

from railpath.errors import InputError, RailpathError, UsageError, require_extra
from railpath.io.sources import messages
from railpath.io.sources.frames import Frame, create_array_frame
from railpath.io.sources.pixel_values import MAX_PIXELS
from railpath.io.sources.timing import MAX_GAP_S, Clock
from railpath.io.sources.video import FrameConverter

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

IMAGE_TYPES = (
    "sensor_msgs/msg/Image",
    "sensor_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/RawImage",
    "foxglove_msgs/msg/CompressedImage",
    "foxglove_msgs/msg/CompressedVideo",
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket",
)
MAX_PAUSE_S = 86_400.0
"""A longer step is a change of the system clock, which shifts stamps and log times equally."""


class LoggedMessage(NamedTuple):
    message: Any
    logged_ns: int


@contextmanager
def _translate_bag_errors(bag: Path) -> Iterator[None]:
    try:
        yield
    except UsageError, MemoryError:
        raise
    except RailpathError as error:
        raise error if str(error).startswith(str(bag)) else InputError(f"{bag}: {error}") from None
    except Exception as error:
        # A damaged bag fails in SQLite, a decompressor or a parser, each with its own exception types.
        raise InputError(f"{bag}: cannot be read as a bag ({error})") from None


@contextmanager
def open_bag(bag: Path) -> Iterator[AnyReader]:
    """Opens a ROS 1 bag, or a ROS 2 bag's directory or file. An exception in the block becomes an InputError."""
    require_extra("ros", "reading bags", "rosbags")
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    is_compressed = bag.suffix == ".zstd"
    if is_compressed and not bag.with_name("metadata.yaml").exists():
        raise InputError(f"{bag}: has no metadata.yaml in its directory; decompress it with zstd -d")
    with (
        _translate_bag_errors(bag),
        AnyReader([bag.parent if is_compressed else bag], default_typestore=get_typestore(Stores.LATEST)) as reader,
    ):
        yield reader


def list_image_topics(bag: Path) -> list[str]:
    """Returns the sorted names of the bag's image and video topics."""
    with open_bag(bag) as reader:
        return _list_image_topics(reader)


def read_bag(bag: Path, topic: str | None) -> Iterator[Frame]:
    """Yields the frames of an image topic. Their times are the header stamps, relative to the first frame's."""
    with open_bag(bag) as reader:
        clock = _BagClock()
        for index, (frame, entry) in enumerate(_read_frames(bag, reader, topic)):
            frame.index = index
            frame.time = clock.convert_stamp(entry)
            yield frame


def read_frame_times(bag: Path, reader: AnyReader, topic: str | None) -> Iterator[tuple[float, LoggedMessage]]:
    """Yields each frame's time, as `read_bag` gives it, with its message. Only the first frame is decoded."""
    start_ns = next((entry.logged_ns for _, entry in _read_frames(bag, reader, topic)), 0)
    clock = _BagClock()
    for entry in _read_image_messages(reader, topic):
        if entry.logged_ns >= start_ns:
            yield clock.convert_stamp(entry), entry


def _list_image_topics(reader: AnyReader) -> list[str]:
    return sorted({connection.topic for connection in reader.connections if connection.msgtype in IMAGE_TYPES})


def _read_image_messages(reader: AnyReader, topic: str | None) -> Iterator[LoggedMessage]:
    topics = _list_image_topics(reader)
    candidates = [name for name in topics if topic in (None, name)]
    if len(candidates) != 1:
        raise InputError(f"choose one image topic with --topic; it has {', '.join(topics) or 'none'}")
    connections = [item for item in reader.connections if item.topic in candidates and item.msgtype in IMAGE_TYPES]
    for connection, logged_ns, data in reader.messages(connections):
        yield LoggedMessage(reader.deserialize(data, connection.msgtype), logged_ns)


def _read_frames(bag: Path, reader: AnyReader, topic: str | None) -> Iterator[tuple[Frame, LoggedMessage]]:
    entries = _read_image_messages(reader, topic)
    first_entry = next(entries, None)
    if first_entry is None:
        return
    entries = chain([first_entry], entries)
    if codec := messages.get_video_codec(first_entry.message):
        yield from _decode_video(bag, entries, codec)
    else:
        yield from ((_create_lazy_frame(bag, entry.message), entry) for entry in entries)


class _BagClock:
    """Converts the stamps of consecutive image messages to monotonic times from 0."""

    def __init__(self) -> None:
        self._clock = Clock()
        self._first_stamp_ns: int | None = None
        self._last_stamp_ns: int | None = None
        self._last_logged_ns = 0
        self._stalled_s = 0.0

    def convert_stamp(self, entry: LoggedMessage) -> float:
        stamp_ns = messages.get_stamp_ns(entry.message) or entry.logged_ns
        if self._first_stamp_ns is None:
            self._first_stamp_ns = stamp_ns
        # A gap in the stamps is real if the log times have it too.
        pause_s = min(max(entry.logged_ns - self._last_logged_ns, 0) / 1e9, MAX_PAUSE_S)
        # Some drivers set the stamp once, or in whole seconds. The log times are then added to it.
        self._stalled_s = self._stalled_s + pause_s if stamp_ns == self._last_stamp_ns else 0.0
        self._last_logged_ns = entry.logged_ns
        self._last_stamp_ns = stamp_ns
        stamp_s = (stamp_ns - self._first_stamp_ns) / 1e9 + self._stalled_s
        return round(self._clock.convert_stamp(stamp_s, pause_s + MAX_GAP_S), 6)


def _create_lazy_frame(bag: Path, message: Any) -> Frame:
    """Returns a frame that is decoded on first access to its pixels."""

    @cache
    def decode_frame() -> Frame:
        with _translate_bag_errors(bag):
            return create_array_frame(messages.decode_image(message))

    return Frame(messages.get_image_size(message), lambda size: decode_frame().get_image(size), str(bag))


def _decode_video(bag: Path, entries: Iterable[LoggedMessage], codec: str) -> Iterator[tuple[Frame, LoggedMessage]]:
    """Yields each frame of a video topic with the message that contained it."""
    decoder = av.CodecContext.create(codec, "r")
    assert isinstance(decoder, av.VideoCodecContext)
    decoder.options = {"max_pixels": str(MAX_PIXELS)}
    converter = FrameConverter()
    pending_entries: dict[int, LoggedMessage] = {}
    frame_count = 0
    is_damaged = False
    for index, entry in enumerate(chain((entry for entry in entries if len(entry.message.data)), [None])):
        packet = None
        if entry:
            packet = av.Packet(entry.message.data.tobytes())
            packet.pts = index
            pending_entries[index] = entry
        try:
            video_frames = decoder.decode(packet)
        except av.FFmpegError:
            # A recording may start between key frames, so errors before the first frame are expected.
            is_damaged = frame_count > 0
            pending_entries.pop(index, None)
            continue
        for video_frame in video_frames:
            if frame_entry := pending_entries.pop(video_frame.pts or 0, None):
                yield converter.create_frame(video_frame, str(bag), frame_count, 0), frame_entry
                frame_count += 1
    if is_damaged or not frame_count:
        raise InputError(f"its video is damaged or has no key frame; {frame_count} frames could be read")
