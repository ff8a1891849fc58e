"""Serves live video on loopback. Each frame's top rows encode its index, from which its age is measured."""

import io
import re
import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np

SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=test\r\nt=0 0\r\n"
SDP += "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
MUXER_OPTIONS = {
    "rtp": {"rtpflags": "skip_rtcp", "packetsize": "1316"},
    "mp4": {"movflags": "frag_keyframe+empty_moov"},
}


class Sink(io.RawIOBase):
    def __init__(self, send):
        self.send = send

    def writable(self):
        return True

    def write(self, data):
        self.send(bytes(data))
        return len(data)


class Server(threading.Thread):
    """Serves RTSP over TCP, MPEG-TS over UDP, bare RTP or endless HTTP. It sends nothing while `paused` is set."""

    def __init__(self, scheme, image=None, rate=25, http_format="mpjpeg"):
        super().__init__(daemon=True)
        self.scheme = scheme
        self.rate = rate
        self.http_format = http_format
        self.sent_at = {}
        self.connections = 0
        self.picture = np.zeros((96, 128, 3), np.uint8) if image is None else image.copy()
        self.paused = threading.Event()
        self.done = threading.Event()
        self.socket = socket.create_server(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.url = f"{scheme}://{'admin:s3cr@t@' * (scheme == 'rtsp')}127.0.0.1:{self.port}/live"

    def age(self, pixels):
        bits = pixels[8, 8:128:16, 0] > 127
        return time.monotonic() - self.sent_at[int(np.packbits(bits)[0])]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.done.set()
        self.join()
        self.socket.close()

    def run(self):
        if self.scheme in ("udp", "rtp"):
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                container_format = "mpegts" if self.scheme == "udp" else "rtp"
                self._stream_frames(container_format, lambda data: sender.sendto(data, ("127.0.0.1", self.port)))
        self.socket.settimeout(0.1)
        while not self.done.is_set():
            with suppress(OSError, av.FFmpegError), self.socket.accept()[0] as connection:
                self.connections += 1
                self._serve_connection(connection)

    def _serve_connection(self, connection):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := connection.recv(4096).decode():
            if request.startswith("GET"):
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                return self._stream_frames(self.http_format, connection.sendall)
            body, sequence_number = SDP * request.startswith("DESCRIBE"), re.search(r"CSeq: (\d+)", request)[1]
            headers = f"CSeq: {sequence_number}\r\nSession: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
            connection.sendall(f"RTSP/1.0 200 OK\r\n{headers}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
            if request.startswith("PLAY"):
                return self._stream_frames(
                    "rtp", lambda data: connection.sendall(struct.pack(">cBH", b"$", 0, len(data)) + data)
                )
        return None

    def _stream_frames(self, container_format, send):
        options = {"flush_packets": "1", "max_delay": "0"} | MUXER_OPTIONS.get(container_format, {})
        with av.open(Sink(send), "w", container_format, buffer_size=1316, container_options=options) as container:
            if container_format == "mpjpeg":
                stream = container.add_stream("mjpeg", self.rate)
                stream.codec_context.pix_fmt = "yuvj420p"
            else:
                encoding = {"tune": "zerolatency", "preset": "ultrafast", "g": "5"}
                stream = container.add_stream("libx264", self.rate, encoding)
            stream.codec_context.height, stream.codec_context.width = self.picture.shape[:2]
            start = time.monotonic()
            frame_index = 0
            while not self.done.wait(max(start + frame_index / self.rate - time.monotonic(), 0)):
                frame_index += 1
                if not self.paused.is_set():
                    self.picture[:16, :128] = np.unpackbits(np.uint8(frame_index % 256)).repeat(16)[:, None] * 255
                    frame = av.VideoFrame.from_ndarray(self.picture, "rgb24")
                    frame.pts = frame_index
                    self.sent_at[frame_index % 256] = time.monotonic()
                    container.mux(stream.encode(frame))


@contextmanager
def serve_directory(directory):
    """Serves `directory` over HTTP without range requests. Yields the base URL and the list of requested paths."""
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requested_paths.append(self.path)

        def handle(self):
            with suppress(ConnectionError):
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requested_paths
        finally:
            server.shutdown()
