import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import get_small_frames, measure_gap_px, write_video

from railpath import InputError
from railpath.applications.batch.input_collection import collect_inputs
from railpath.geometry.resizing import resize_image
from railpath.io.sources.frame_source import FrameSource
from railpath.io.sources.timing import Excerpt
from railpath.io.sources.video import FrameConverter, read_video


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_rotation_metadata(tmp_path, picture, detector, rotation):
    file = write_video(tmp_path / "phone.mp4", [np.rot90(picture, -rotation // 90)], rotation=rotation)
    [scene] = detector("cab").stream(file)
    assert (scene.width, scene.height) == (800, 448)
    assert measure_gap_px(scene.paths[0].left, detector("cab")(picture).paths[0].left) < 1.5


@pytest.mark.parametrize("times", [[n * 1001 / 30000 for n in range(5)], [0, 0.04, 0.3, 0.35, 1.2]])
def test_true_timestamps_are_kept_in_the_drawing(cli, records, tmp_path, picture, times):
    write_video(tmp_path / "in.mp4", [picture] * 5, times, rate=Fraction(30000, 1001))
    actual = records(cli("detect", "in.mp4", "--view", "cab", "--json", "-", "--draw", "out.mp4").stdout)
    assert [record["time"] for record in actual] == pytest.approx(times, abs=1e-4)
    assert [frame.time for frame in read_video(tmp_path / "out.mp4")] == pytest.approx(times, abs=1e-4)


def test_odd_size_and_ten_bits_are_drawn_as_browsers_play(cli, records, tmp_path, picture):
    odd = cv2.resize(picture, (641, 361))
    write_video(tmp_path / "in.mkv", [odd] * 2, codec="ffv1", layout="yuv444p10le")
    actual = records(cli("detect", "in.mkv", "--view", "cab", "--json", "-", "--draw", "out.mp4").stdout)
    assert [(record["width"], record["height"], bool(record["paths"])) for record in actual] == [(641, 361, True)] * 2
    with av.open(tmp_path / "out.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 642, 362)
        assert codec.colorspace == 6
    data = (tmp_path / "out.mp4").read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    assert abs(next(read_video(tmp_path / "out.mp4")).pixels[:60, :641].astype(int) - odd[:60]).mean() < 6


def test_a_size_that_changes_midway(cli, records, tmp_path, picture):
    first = write_video(tmp_path / "a.ts", [picture] * 6)
    second = write_video(tmp_path / "b.ts", [picture[::2, ::2]] * 6)
    (tmp_path / "both.ts").write_bytes(first.read_bytes() + second.read_bytes())
    actual = records(cli("detect", "both.ts", "--view", "cab", "--json", "-", "--draw", "out.mp4").stdout)
    assert [record["width"] for record in actual] == [800] * 6 + [400] * 6
    assert actual[-1]["paths"][0]["left"][0][0] == pytest.approx(actual[0]["paths"][0]["left"][0][0] / 2, abs=3)
    assert len(list(read_video(tmp_path / "out.mp4"))) == 12


@pytest.mark.parametrize("between_packets", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("cut.mkv", {}),
        ("cut.avi", {}),
        ("cut.flv", {}),
        ("cut.ts", {}),
        ("cut.mp4", {"movflags": "faststart"}),
        ("cut.mp4", {"movflags": "frag_keyframe"}),
    ],
)
def test_a_truncated_recording_keeps_its_readable_frames_and_is_reported(
    tmp_path, ride, name, options, between_packets
):
    if between_packets and name == "cut.ts":
        pytest.skip("that is a whole, shorter recording")
    file = write_video(tmp_path / name, get_small_frames(ride, 20), options=options)
    assert len(list(read_video(file))) == 20
    with av.open(file) as container:
        packet = list(container.demux())[13]
    file.write_bytes(file.read_bytes()[: packet.pos + (0 if between_packets else packet.size // 2)])
    frames = []
    with pytest.raises(InputError, match="damaged or cut off") as error:
        for frame in read_video(file):
            frames.append(frame)
    assert f"{len(frames)} frames could be read" in str(error.value)
    assert len(frames) in (13, 14)


def test_a_truncated_mxf_is_reported(tmp_path, ride):
    file = write_video(tmp_path / "a.mxf", get_small_frames(ride, 20), codec="mpeg2video", encoding={"bf": "2"})
    assert len(list(read_video(file))) == 20
    with av.open(file) as container:
        packet = list(container.demux())[13]
    file.write_bytes(file.read_bytes()[: packet.pos])
    with pytest.raises(InputError, match="damaged or cut off"):
        list(read_video(file))


def test_audio_longer_than_the_video_is_no_damage(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        video = container.add_stream("mpeg4", 25, width=64, height=48)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        audio_frame = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.int16), layout="mono")
        audio_frame.sample_rate = 8000
        container.mux([*video.encode(av.VideoFrame(64, 48)), *video.encode(None), *audio.encode(audio_frame)])
    assert len(list(read_video(tmp_path / "a.mkv"))) == 1


B_FRAMES = {"bf": "2", "g": "10", "x264-params": "b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"bf": "2", "g": "11", "x264-params": "b-adapt=0:scenecut=0:open-gop=1"}
VARIABLE_RATE_TIMES = [index / 25 + (index > 7) * 0.5 for index in range(60)]


@pytest.mark.parametrize(
    ("name", "options", "skips"),
    [
        ("a.mp4", {"encoding": B_FRAMES}, True),
        ("a.mp4", {"encoding": OPEN_GROUPS}, True),
        ("a.mp4", {"encoding": {"x264-params": "intra-refresh=1:keyint=10"}}, True),
        ("a.mp4", {"codec": "libx265", "encoding": {"bf": "3", "g": "12", "x265-params": "log-level=0"}}, True),
        ("a.mp4", {"times": VARIABLE_RATE_TIMES}, True),
        ("trimmed.mp4", {"times": [index / 25 - 0.12 for index in range(60)]}, True),
        ("a.mp4", {"options": {"movflags": "frag_keyframe+empty_moov"}}, True),
        ("a.mkv", {"encoding": OPEN_GROUPS, "times": VARIABLE_RATE_TIMES}, True),
        ("a.ts", {"encoding": B_FRAMES}, True),
        ("a.avi", {"codec": "mjpeg", "layout": "yuvj420p"}, True),
        ("a.avi", {"encoding": B_FRAMES}, False),
        ("a.h264", {}, False),
    ],
)
def test_an_excerpt_has_the_frames_numbers_and_times_of_the_original(tmp_path, ride, name, options, skips):
    file = write_video(tmp_path / name, get_small_frames(ride, 60), **options)
    all_frames = list(read_video(file))
    assert (np.diff([frame.time for frame in all_frames]) > 0.03).all()
    for start_s in (0.01, all_frames[22].time, all_frames[32].time - 0.01, all_frames[-1].time):
        actual = list(FrameSource(str(file), "video", excerpt=Excerpt(start_s, start_s + 0.7, 3)).read_frames())
        expected = [frame for frame in all_frames if start_s <= frame.time < start_s + 0.7][::3]
        assert [(frame.index, frame.time) for frame in actual] == [(frame.index, frame.time) for frame in expected]
        assert np.array_equal(actual[0].pixels, expected[0].pixels)
    assert (next(read_video(file, all_frames[50].time)).index > 20) == skips
    with pytest.raises(InputError, match="has no frame from 99 s"):
        list(FrameSource(str(file), "video", excerpt=Excerpt(99)).read_frames())


@pytest.mark.parametrize("restart_s", [0, 3600])
def test_time_is_monotonic_across_a_clock_jump(tmp_path, ride, restart_s):
    first = write_video(tmp_path / "a.ts", get_small_frames(ride, 12))
    second = write_video(tmp_path / "b.ts", get_small_frames(ride, 12), [restart_s + index / 25 for index in range(12)])
    both = tmp_path / "both.ts"
    both.write_bytes(first.read_bytes() + second.read_bytes())
    assert [frame.time for frame in read_video(both)] == pytest.approx(np.arange(24) / 25, abs=1e-3)
    assert next(FrameSource(str(both), "video", excerpt=Excerpt(0.79)).read_frames()).index == 20


def test_the_main_stream_is_read_and_not_a_preview(tmp_path):
    with av.open(tmp_path / "a.mp4", "w") as container:
        cover = container.add_stream("mjpeg", 25, width=256, height=192, pix_fmt="yuvj420p")
        cover.disposition = av.stream.Disposition.attached_pic
        preview = container.add_stream("mpeg4", 25, width=64, height=48)
        main = container.add_stream("mpeg4", 25, width=128, height=96)
        for stream in (cover, preview, preview, main, main, main):
            container.mux(stream.encode(av.VideoFrame(64, 48)))
        container.mux([*preview.encode(None), *main.encode(None)])
    assert [frame.size for frame in read_video(tmp_path / "a.mp4")] == [(128, 96)] * 3
    assert list(collect_inputs([str(tmp_path / "a.mp4")]).skipped.values()) == [1]


def test_a_dahua_recording_starts_at_zero(tmp_path, ride):
    with av.open(write_video(tmp_path / "a.h264", get_small_frames(ride, 4))) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    new_year_2024 = 24 << 26 | 1 << 22 | 1 << 17
    size_and_codec = bytes([0x80, 0, 200 // 8, 112 // 8, 0x81, 0, 2, 25])
    with (tmp_path / "cctv.dav").open("wb") as file:
        for index, data in enumerate(packets):
            length = len(data) + 40
            fields = (0xFC if index else 0xFD, index, length, new_year_2024, 40 * index, len(size_and_codec))
            file.write(b"DHAV" + struct.pack("<B3xIIIHBx", *fields) + size_and_codec)
            file.write(data + b"dhav" + struct.pack("<I", length))
    assert [frame.time for frame in read_video(tmp_path / "cctv.dav")] == [0, 0.04, 0.08, 0.12]


def test_a_playlist_is_not_followed(tmp_path, picture):
    write_video(tmp_path / "private.ts", [picture])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.ts\n")
    with pytest.raises(InputError, match="not an image or video"):
        next(read_video(tmp_path / "list.mp4"))


@pytest.mark.parametrize(("colorspace", "color_range"), [(1, 1), (6, 1), (1, 2)])
def test_a_downscaled_frame_has_the_colors_and_geometry_of_the_original(colorspace, color_range):
    pixels = cv2.resize(np.random.default_rng(0).integers(0, 256, (5, 9, 3), np.uint8), (648, 360))
    decoded = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
    decoded.colorspace, decoded.color_range = colorspace, color_range
    frame = FrameConverter().create_frame(decoded, "", 0, 0)
    for size in ((324, 180), (256, 128)):
        assert cv2.absdiff(frame.get_image(size), resize_image(frame.pixels, size)).mean() < 1.5


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4"])
def test_a_latin_1_title_is_accepted(tmp_path, suffix):
    file = tmp_path / f"ride{suffix}"
    with av.open(str(file), "w") as container:
        container.metadata["title"] = "Z?rich"
        stream = container.add_stream("mpeg4", 25, width=64, height=48)
        container.mux(stream.encode(av.VideoFrame(64, 48)))
        container.mux(stream.encode(None))
    assert b"Z?rich" in file.read_bytes()
    file.write_bytes(file.read_bytes().replace(b"Z?rich", "Zürich".encode("latin-1")))
    assert len(list(read_video(file))) == 1


@pytest.mark.parametrize(
    ("suffix", "codec", "layout"),
    [
        (".gif", "gif", "rgb8"),
        (".mjpeg", "mjpeg", "yuvj420p"),
        (".y4m", "rawvideo", "yuv420p"),
        (".ogv", "libvpx", "yuv420p"),
        (".webm", "libvpx", "yuv420p"),
        (".wmv", "wmv2", "yuv420p"),
    ],
)
def test_truncation_is_reported_where_ffmpeg_ignores_it(tmp_path, ride, suffix, codec, layout):
    file = write_video(tmp_path / f"a{suffix}", get_small_frames(ride, 12), codec=codec, layout=layout)
    assert len(list(read_video(file))) == 12
    data = file.read_bytes()
    for fraction in (0.3, 0.5, 0.61, 0.9, 0.97):
        file.write_bytes(data[: int(len(data) * fraction)])
        with pytest.raises(InputError, match="cut off"):
            list(read_video(file))


def test_a_gif_ends_at_its_trailer(tmp_path, ride):
    file = write_video(tmp_path / "a.gif", get_small_frames(ride, 3), codec="gif", layout="rgb8")
    data = file.read_bytes()
    file.write_bytes(data + bytes(10))
    assert len(list(read_video(file))) == 3
    file.write_bytes(data[:-100] + b"\0;")
    with pytest.raises(InputError, match="cut off"):
        list(read_video(file))
