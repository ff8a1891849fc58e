import errno
import time
from contextlib import closing
from itertools import islice
from types import SimpleNamespace

import av
import numpy as np
import pytest
from helpers import get_small_frames, run_detect, write_video
from streams import Server, serve_directory

from railpath import InputError
from railpath.errors import redact_url
from railpath.io.sources import connections, live
from railpath.io.sources.frame_source import resolve_sources
from railpath.io.sources.packets import Decoder


@pytest.mark.parametrize("scheme", ["rtsp", "udp", "rtp", "http"])
def test_a_slow_reader_skips_to_the_newest_frame(scheme):
    with Server(scheme) as server, closing(resolve_sources(server.url)[0].read_frames()) as frames:
        received_frames = []
        for frame, _ in zip(frames, range(6)):
            received_frames.append(frame)
            time.sleep(0.3)
    assert np.median(np.diff([frame.index for frame in received_frames])) > 3
    assert (np.diff([frame.time for frame in received_frames]) > 0).all()
    assert received_frames[0].source == f"{scheme}://127.0.0.1:{server.port}/live"


def test_a_stall_reconnects_and_a_dead_stream_times_out(monkeypatch):
    monkeypatch.setattr(live, "STALL_TIMEOUT_S", 0.5)
    monkeypatch.setattr(live, "READ_TIMEOUT_S", 4)
    with Server("rtsp") as server:
        frames = live.read_live(server.url)
        before = next(frames)
        server.paused.set()
        time.sleep(1.5)
        server.paused.clear()
        after = [next(frames) for _ in range(5)][-1]
        assert server.connections > 1
        assert after.time > before.time + 1
    with pytest.raises(InputError, match="no frame for 4 s") as error:
        list(frames)
    assert "s3cr" not in repr(error.getrepr(style="native"))


@pytest.mark.parametrize("scheme", ["rtp", "udp"])
def test_gazebos_bare_rtp_opens_without_a_description(picture, scheme):
    with (
        Server("rtp", picture[::2, ::2]) as server,
        closing(live.read_live(f"{scheme}://127.0.0.1:{server.port}")) as frames,
    ):
        pixels = next(frames).pixels
    assert abs(pixels[16:].astype(int) - picture[32::2, ::2]).mean() < 8


def test_a_camera_without_a_clock_is_timed_by_arrival():
    with Server("http", rate=10) as server, closing(live.read_live(server.url)) as frames:
        lags = [frame.arrival_time - frame.time for frame in islice(frames, 4)]
    assert np.ptp(lags) < 1e-4


@pytest.mark.parametrize("container_format", ["mp4", "flv", "mpegts", "matroska"])
def test_http_without_an_end_is_live(container_format):
    with Server("http", http_format=container_format) as server:
        assert resolve_sources(server.url)[0].kind == "live"


@pytest.mark.parametrize("name", ["ride.mp4", "ride.ts"])
def test_a_video_url_is_read_completely(tmp_path, ride, records, name):
    write_video(tmp_path / name, get_small_frames(ride, 40), encoding={"crf": "1"})
    with serve_directory(tmp_path) as (address, requested_paths):
        url = f"{address}/{name}?user=me@example.org&auth=SECRET"
        assert run_detect(url, "--json", tmp_path / "out.jsonl", "--draw", tmp_path / "drawn") == 0
        assert len(requested_paths) == 2
        assert run_detect(url, "--json", tmp_path / "out.jsonl", "--resume") == 0
        with pytest.raises(InputError, match="404") as error:
            resolve_sources(f"{address}/gone.mp4?pwd=SECRET")
    results = records(tmp_path / "out.jsonl")
    assert [record["frame"] for record in results] == list(range(40))
    assert results[0]["source"] == f"{address}/{name}"
    assert (tmp_path / "drawn/ride.mp4").exists()
    assert "SECRET" not in str(error.value)


@pytest.mark.parametrize(
    ("address", "redacted"),
    [
        ("http://cam/v.mp4?user=me@example.org&auth=SECRET", "http://cam/..."),
        ("http://cam:81/video?pwd=P@ss", "http://cam:81/video"),
        ("http://cam/SECRET/stream.mjpg#SECRET", "http://cam/.../stream.mjpg"),
        ("rtmp://host/live/SECRET", "rtmp://host/live/..."),
        ("rtmp://host/live/123", "rtmp://host/live/..."),
        ("rtmp://host playpath=SECRET", "rtmp://..."),
        ("rtsps://host:7441/SECRET", "rtsps://host:7441/..."),
        ("rtsp://me:P@ss@[::1]:554/Streaming/Channels/101", "rtsp://[::1]:554/Streaming/Channels/101"),
        ("rtsp://cam/user=me_password=SECRET_channel=1", "rtsp://cam/..."),
        ("rtsp://me:p/a?s@s@cam/1", "rtsp://..."),
        ("rtsp://me:123/45@cam/1", "rtsp://..."),
        ("rtsp://me:123#45@cam/1", "rtsp://..."),
        ("srt://host:9000?passphrase=SECRET", "srt://host:9000"),
        ("camera:0", "camera:0"),
    ],
)
def test_urls_are_redacted(address, redacted):
    assert redact_url(address) == redacted


def test_a_mac_camera_negotiates_a_rate_and_retries(monkeypatch, tmp_path, ride):
    """The AVFoundation mock rejects an unsupported frame rate, and returns EAGAIN between frames."""
    container = av.open(write_video(tmp_path / "a.ts", get_small_frames(ride, 3)))
    packets = container.demux()

    class Camera:
        format = container.format
        read_timeout = 3

        def demux(self):
            if (packet := next(packets, None)) is not None:
                yield packet
                raise av.BlockingIOError(errno.EAGAIN, "try again")

    def open_camera(name, format, options, timeout):
        if (name, format, options) != ("0", "avfoundation", {"framerate": "25"}):
            raise av.FFmpegError(errno.EIO, "Input/output error")
        return Camera()

    monkeypatch.setattr(connections.av, "open", open_camera)
    monkeypatch.setattr(connections, "sys", SimpleNamespace(platform="darwin"))
    with container:
        decoder = Decoder(connections.open_connection("camera:0", 3), container.streams.video[0], live=True)
        assert len(list(decoder.decode_frames())) == 3


def test_the_command_keeps_passwords_out_of_errors(cli):
    assert "s3cret" not in cli("detect", "ftp://me:s3cret@127.0.0.1/a", "--view", "cab", status=1).stderr
