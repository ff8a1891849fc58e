"""Opens cameras and network streams."""

import io
import re
import sys
from itertools import islice
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from railpath.io.sources.video import CONTAINERS

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "rtp", "udp", "tcp", "srt", "http", "https")
FAST_PROBE_OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0"}
MAC_FRAME_RATES = ("30", "25", "60", "15")
"""A macOS camera opens only at a rate that it supports, which rarely includes FFmpeg's default of 29.97."""
RTP_VERSION = 2
FIRST_DYNAMIC_PAYLOAD = 96


def open_connection(address: str, timeout_s: float) -> InputContainer:
    """Opens a URL, camera:NAME or /dev/videoN. `timeout_s` is the open and read timeout."""
    if camera := re.fullmatch(r"(?:camera:|/dev/video)(.+)", address, re.IGNORECASE):
        return _open_camera(camera[1], timeout_s)
    if address.startswith(("udp://", "rtp://")) and (payload := _probe_dynamic_payload(address, timeout_s)):
        return _open_bare_rtp(address, payload, timeout_s)
    options = {"format_whitelist": f"{CONTAINERS},rtsp,rtp,mpjpeg", **FAST_PROBE_OPTIONS}
    if address.startswith("rtsp"):
        options["rtsp_transport"] = "tcp"
    if address.startswith("udp"):
        options["overrun_nonfatal"] = "1"
    return av.open(address, options=options, timeout=timeout_s)


def describe_error(error: av.FFmpegError) -> str:
    """Returns the cause of `error`. Its own message contains the URL, including any password."""
    return "it does not answer" if isinstance(error, av.ExitError) else str(error.strerror)


def _open_camera(name: str, timeout_s: float) -> InputContainer:
    if sys.platform == "darwin":
        return _open_mac_camera(name, timeout_s)
    if sys.platform == "win32":
        return av.open(f"video={name}", format="dshow", timeout=timeout_s)
    return av.open(f"/dev/video{name}", format="v4l2", timeout=timeout_s)


def _open_mac_camera(name: str, timeout_s: float) -> InputContainer:
    for rate in MAC_FRAME_RATES:
        try:
            return av.open(name, format="avfoundation", options={"framerate": rate}, timeout=timeout_s)
        except av.FFmpegError as error:
            last_error = error
    raise last_error


def _probe_dynamic_payload(address: str, timeout_s: float) -> int | None:
    """Returns the payload type if the UDP port receives RTP with a dynamic payload type, else None."""
    udp_address = "udp" + address[len("udp") :]
    with av.open(udp_address, format="data", options={"raw_packet_size": "65536"}, timeout=timeout_s) as container:
        datagrams = [bytes(packet) for packet in islice(container.demux(), 2)]
    source_ids = {datagram[8:12] for datagram in datagrams}
    if len(source_ids) != 1 or not _is_rtp(datagrams[0]):
        return None
    payload = datagrams[0][1] & 0x7F
    return payload if payload >= FIRST_DYNAMIC_PAYLOAD else None


def _open_bare_rtp(address: str, payload: int, timeout_s: float) -> InputContainer:
    """Opens H.264 in RTP without RTSP, as Gazebo and most drones send it. FFmpeg needs an SDP description for it."""
    url = urlsplit(address)
    host = url.hostname or "0.0.0.0"
    family = "IP6" if ":" in host else "IP4"
    description = f"v=0\nc=IN {family} {host}\nm=video {url.port} RTP/AVP {payload}\na=rtpmap:{payload} H264/90000\n"
    # By default FFmpeg waits 100 ms for each lost packet.
    options = {"protocol_whitelist": "rtp,udp", "max_delay": "20000", **FAST_PROBE_OPTIONS}
    if host in ("127.0.0.1", "localhost"):
        options["localaddr"] = "127.0.0.1"
    container = av.open(io.BytesIO(description.encode()), "r", format="sdp", options=options, timeout=timeout_s)
    # Drop the first frame, which is incomplete. As a key frame, it would corrupt all frames up to the next one.
    next(container.demux())
    return container


def _is_rtp(datagram: bytes) -> bool:
    """An RTP header has 12 bytes, and begins with two bits of version."""
    return len(datagram) >= 12 and datagram[0] >> 6 == RTP_VERSION
